//! From the values of parameters to a position, by the library's `_unconstrain` functions.

use ppl_grammar::Diagnostic;
use ppl_io::Data;
use ppl_ir::Interpreter;
use ppl_lower::Lowered;

use crate::{Error, Kind, Model, Variable, verify, with_deep_stack};

/// How far the position may lead from the values. Wide enough for those that were written with six digits.
const TOLERANCE: f64 = 1e-5;

impl Model {
    /// The position at which parameters have the given `values`. The coordinates of the others are NaN.
    pub fn unconstrain(&self, mut values: Data) -> Result<Vec<f64>, Error> {
        let (mut is_given, mut targets) = (Vec::new(), Vec::new());
        for leaf in self.parameters().flat_map(Variable::leaves) {
            let array = values.take(&leaf.name);
            is_given.push(array.is_some());
            let Some(array) = array else {
                let mut wholes = leaf.name.match_indices('.').map(|(end, _)| &leaf.name[..end]);
                match wholes.find(|whole| leaf.length() > 0 && matches!(values.get(whole), Some(Ok(_)))) {
                    Some(whole) => {
                        let advice = format!("give each tuple of `{whole}` as {{\"1\": ..., \"2\": ...}}");
                        return Err(self.fault(leaf, format!("is missing: {advice}")));
                    }
                    None => continue,
                }
            };
            let array = array.map_err(|malformed| self.fault(leaf, format!("is malformed: {malformed}")))?;
            if !array.has_shape(&leaf.dims) {
                return Err(self.fault(leaf, format!("has size {:?}, not {:?}", array.dims, leaf.dims)));
            }
            targets.extend(array.values);
        }
        with_deep_stack(|| Inverse::new(self, &is_given)?.position(&targets))
    }

    /// A function from the parameters' columns of a draw to its position. It runs on its caller's stack, which must be
    /// deep if a bound calls a recursive function.
    pub fn unconstrain_rows(&self) -> Result<impl Fn(&[f64]) -> Result<Vec<f64>, Error>, Error> {
        let sources = Vec::from_iter(Variable::columns_of_leaves(self.parameters()).into_iter().map(|leaf| leaf.1));
        let inverse = Inverse::new(self, &vec![true; sources.len()])?;
        Ok(move |row: &[f64]| inverse.position(&Vec::from_iter(sources.iter().flatten().map(|&column| row[column]))))
    }

    fn parameters(&self) -> impl Iterator<Item = &Variable> {
        self.variables().iter().filter(|whole| whole.kind == Kind::Parameter)
    }

    fn fault(&self, variable: &Variable, problem: String) -> Error {
        let message = format!("the initial value of `{}` {problem}", variable.name);
        Error::new(self.sources(), Diagnostic::new(message).at(variable.span, "declared here"))
    }
}

struct Inverse<'m> {
    model: &'m Model,
    lowered: Lowered,
    /// The variable that each given value belongs to.
    owners: Vec<&'m Variable>,
}

impl<'m> Inverse<'m> {
    /// `is_given` has an entry for each innermost part of a parameter.
    fn new(model: &'m Model, is_given: &[bool]) -> Result<Self, Error> {
        let lowered = with_deep_stack(|| ppl_lower::lower_inverse(&model.tree, model.sources(), is_given))
            .map_err(|diagnostic| Error::new(model.sources(), diagnostic))?;
        verify(&lowered.module, "lower_inverse");
        let given = model.parameters().flat_map(Variable::leaves).zip(is_given).filter(|(_, is_given)| **is_given);
        let owners = given.flat_map(|(leaf, _)| std::iter::repeat_n(leaf, leaf.length())).collect();
        Ok(Self { model, lowered, owners })
    }

    fn position(&self, targets: &[f64]) -> Result<Vec<f64>, Error> {
        let Self { model, lowered, owners } = self;
        if let Some(i) = targets.iter().position(|value| !value.is_finite()) {
            return Err(model.fault(owners[i], format!("must be finite, but it holds {}", targets[i])));
        }
        let (mut position, mut reached) = (vec![f64::NAN; model.dimension()], vec![f64::NAN; targets.len()]);
        let mut interpreter = Interpreter::new(&lowered.module, model.ir().1.to_vec());
        interpreter.runtime().silent = true;
        let outcome = interpreter.run(lowered.outputs, &[targets], &mut [&mut position, &mut reached]);
        let is_met = |i: usize| (reached[i] - targets[i]).abs() <= TOLERANCE * targets[i].abs() + 1e-12;
        let Some(i) = (0..targets.len()).find(|&i| !is_met(i)) else {
            return outcome.map(|()| position).map_err(|report| Error::from_report(model.sources(), report));
        };
        let detail = match outcome {
            Err(report) if reached[i].is_nan() => report.message,
            _ => format!("it holds {} where {} would fit", targets[i], reached[i]),
        };
        Err(model.fault(owners[i], format!("breaks its constraint: {detail}")))
    }
}
