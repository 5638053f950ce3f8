//! Expressions of the model language, over the columns of a draw and over predictions.

use std::sync::OnceLock;

use ppl_grammar::Diagnostic;
use ppl_jit::Instance;
use ppl_lower::QUERY_AXES;
use ppl_math::Rng;

use super::probe::Compiled;
use super::{Predictive, Saved};
use crate::{Error, Variable, with_deep_stack};

pub struct Query<'s> {
    saved: &'s Saved,
    /// The same, but its sources hold the query.
    own: Saved,
    /// The text and the number of axes of each expression.
    expressions: Vec<(String, usize)>,
    /// The model's outputs that it reads.
    pub variables: Vec<&'s Variable>,
    /// All that it reads.
    pub(super) names: Vec<String>,
    /// The data variables whose predictions it reads.
    replicas: Vec<String>,
    /// The sizes at the first draw.
    shape: OnceLock<Vec<f64>>,
}

impl Saved {
    pub fn query(&self, text: &str) -> Result<Query<'_>, Error> {
        with_deep_stack(|| {
            let program = self.program.for_workflow(Some(text))?;
            let lowered = ppl_lower::lower_query(&program.tree, program.sources())
                .map_err(|it| Error::new(program.sources(), it))?;
            let query = program.tree.query.as_ref().expect("the query has been checked");
            let name = |id: ppl_check::tree::VariableId| &program.tree.variables[id.0 as usize].name;
            let is_read = |variable: &&Variable| query.variables.iter().any(|&id| variable.answers_to(name(id)));
            let (variables, replicas) = (
                self.variables.iter().filter(is_read).collect(),
                query.replicas.iter().map(|it| name(it.1).clone()).collect(),
            );
            let expressions =
                query.expressions.iter().map(|it| (program.sources().text(it.span).into(), it.ty.axes())).collect();
            let names = query.variables.iter().map(|&id| name(id).clone()).collect();
            let own = Saved::new(program, lowered, self.globals.clone(), self.seed, Default::default());
            Ok(Query { saved: self, own, expressions, variables, names, replicas, shape: OnceLock::new() })
        })
    }
}

impl Query<'_> {
    pub fn reads_predictions(&self) -> bool {
        !self.replicas.is_empty()
    }

    pub fn evaluator(&self) -> Evaluator<'_> {
        let compiled = Compiled::new(&self.own, self.own.lowered.module.clone(), self.own.lowered.outputs);
        let (instance, sizes) = (compiled.instance(), vec![0.0; 1 + self.expressions.len() * QUERY_AXES]);
        Evaluator {
            query: self,
            width: self.saved.columns().len(),
            compiled,
            instance,
            sizes,
            has_room: false,
            values: Vec::new(),
        }
    }
}

pub struct Evaluator<'q> {
    query: &'q Query<'q>,
    width: usize,
    compiled: Compiled<'q>,
    instance: Instance,
    sizes: Vec<f64>,
    has_room: bool,
    /// Those of the last draw.
    pub values: Vec<f64>,
}

impl Evaluator<'_> {
    /// `row` has every column of the model. The values of the expressions follow each other, each by rows.
    pub fn evaluate(
        &mut self,
        row: &[f64],
        prediction: Option<(&Predictive, &[f64])>,
        rng: &mut Rng,
    ) -> Result<(), Error> {
        assert_eq!(row.len(), self.width, "a row has every column of the model");
        let Query { saved, own, replicas, .. } = self.query;
        let fault = |message: String| Error::new(own.sources(), Diagnostic::new(message));
        let mut predictions = Vec::new();
        for name in replicas {
            let (start, constant) = (predictions.len(), saved.own_data().iter().filter(|it| it.name == *name));
            predictions.extend(constant.flat_map(|it| saved.values(it)));
            let covered = prediction.map_or(0, |(it, values)| it.overwrite(name, values, &mut predictions[start..]));
            if covered == 0 {
                return Err(fault(format!(
                    "`{name}` is not the variate of a density as it stands, so it has no prediction"
                )));
            }
        }
        loop {
            let (inputs, before) = ([row, &predictions], rng.clone());
            self.sizes[0] = self.values.len() as f64;
            if !self.compiled.run_with(&mut self.instance, rng, &inputs, &mut [&mut self.sizes, &mut self.values])? {
                return Err(self.compiled.explain(before, &inputs, &mut [&mut self.sizes, &mut self.values]));
            }
            if self.query.shape.get_or_init(|| self.sizes[1..].to_vec())[..] != self.sizes[1..] {
                return Err(fault("the size of the query's value changes from one draw to another".into()));
            } else if std::mem::replace(&mut self.has_room, true) {
                return Ok(());
            }
            *rng = before;
            self.values.resize(self.names().len(), f64::NAN);
        }
    }

    /// The name of each value, once one draw has been evaluated.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for ((text, axes), sizes) in self.query.expressions.iter().zip(self.sizes[1..].chunks(QUERY_AXES)) {
            let dims = Vec::from_iter(sizes[..*axes].iter().map(|&size| size as usize));
            let is_word = text.chars().all(|c| c.is_alphanumeric() || c == '_');
            names.extend((0..dims.iter().product()).map(
                |index| match super::saved::column("", &dims, index).get(1..) {
                    None => text.clone(),
                    Some(indices) if is_word => format!("{text}[{}]", indices.replace('.', ",")),
                    Some(indices) => format!("({text})[{}]", indices.replace('.', ",")),
                },
            ));
        }
        names
    }
}
