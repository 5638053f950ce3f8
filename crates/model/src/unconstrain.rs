//! From the values of parameters to a position, by the library's `_unconstrain` functions.

use ppl_grammar::Diagnostic;
use ppl_io::{Array, Data};
use ppl_ir::Interpreter;

use crate::{Error, Kind, Model, Variable, verify, with_deep_stack};

/// How far the position may lead from the values. Wide enough for those that were written with six digits.
const TOLERANCE: f64 = 1e-5;

impl Model {
    /// The position at which parameters have the given `values`. The coordinates of the others are NaN.
    pub fn unconstrain(&self, mut values: Data) -> Result<Vec<f64>, Error> {
        let fault = |variable: &Variable, problem: String| {
            let message = format!("the initial value of `{}` {problem}", variable.name);
            Error::new(self.sources(), Diagnostic::new(message).at(variable.span, "declared here"))
        };
        let (mut is_given, mut owners, mut targets) = (Vec::new(), Vec::new(), Vec::new());
        for leaf in self.variables().iter().filter(|whole| whole.kind == Kind::Parameter).flat_map(Variable::leaves) {
            let array = values.take(&leaf.name);
            is_given.push(array.is_some());
            let Some(array) = array else {
                let mut wholes = leaf.name.match_indices('.').map(|(end, _)| &leaf.name[..end]);
                match wholes.find(|whole| leaf.length() > 0 && matches!(values.get(whole), Some(Ok(_)))) {
                    Some(whole) => {
                        let advice = format!("give each tuple of `{whole}` as {{\"1\": ..., \"2\": ...}}");
                        return Err(fault(leaf, format!("is missing: {advice}")));
                    }
                    None => continue,
                }
            };
            let array = array.map_err(|malformed| fault(leaf, format!("is malformed: {malformed}")))?;
            if !array.has_shape(&leaf.dims) {
                return Err(fault(leaf, format!("has size {:?}, not {:?}", array.dims, leaf.dims)));
            } else if let Some(value) = array.values.iter().find(|value| !value.is_finite()) {
                return Err(fault(leaf, format!("must be finite, but it holds {value}")));
            }
            targets.extend(array.values);
            owners.resize(targets.len(), leaf);
        }

        let (mut position, mut reached) = (vec![f64::NAN; self.dimension()], vec![f64::NAN; targets.len()]);
        let outcome = with_deep_stack(|| {
            let lowered = ppl_lower::lower_inverse(&self.tree, self.sources(), &is_given)?;
            verify(&lowered.module, "lower_inverse");
            let mut interpreter = Interpreter::new(&lowered.module, self.ir().1.to_vec());
            interpreter.runtime().silent = true;
            Ok(interpreter.run(lowered.outputs, &[&targets], &mut [&mut position, &mut reached]))
        });
        let outcome = outcome.map_err(|diagnostic| Error::new(self.sources(), diagnostic))?;
        let is_met = |i: usize| (reached[i] - targets[i]).abs() <= TOLERANCE * targets[i].abs() + 1e-12;
        let Some(i) = (0..targets.len()).find(|&i| !is_met(i)) else {
            return outcome.map(|()| position).map_err(|report| Error::from_report(self.sources(), report));
        };
        let detail = match outcome {
            Err(report) if reached[i].is_nan() => report.message,
            _ => format!("it holds {} where {} would fit", targets[i], reached[i]),
        };
        Err(fault(owners[i], format!("breaks its constraint: {detail}")))
    }

    /// The position at which the parameters' columns hold `row`.
    pub fn unconstrain_columns(&self, row: &[f64]) -> Result<Vec<f64>, Error> {
        let (mut data, mut row) = (Data::default(), row.iter());
        for whole in self.variables().iter().filter(|whole| whole.kind == Kind::Parameter) {
            let leaves = whole.leaves();
            let mut values: Vec<_> = leaves.iter().map(|leaf| vec![0.0; leaf.length()]).collect();
            whole.visit_columns(&mut |column| {
                values[column.leaf][column.element] = row.next().copied().unwrap_or(f64::NAN);
            });
            for (leaf, values) in leaves.into_iter().zip(values) {
                data.insert(&leaf.name, Array { dims: leaf.dims.clone(), values });
            }
        }
        self.unconstrain(data)
    }
}
