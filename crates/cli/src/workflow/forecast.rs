//! Where predictions come from: a fit or a prior, on its own rows or on new ones.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use clap::Args;
use ppl_infer::{Rng, Stream};
use ppl_model::workflow::{Factored, Predictive, Prior, PriorSampler, Renewed, Wanted};

use super::place;
use super::posterior::{Draws, fill_rows};
use crate::data_arguments::DataArguments;
use crate::failure::Failure;
use crate::report::{Findings, counted, labelled, listed};

#[derive(Args)]
pub struct NewDataArguments {
    #[command(flatten)]
    pub data: DataArguments,
    /// With new data, draw these parameters afresh from their population distributions
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    redraw: Vec<String>,
}

impl NewDataArguments {
    pub fn renew(&self, factored: &Factored, has_outputs: bool) -> Result<Option<Renewed>, Failure> {
        let is_asked = self.data.is_given() || !self.redraw.is_empty();
        Ok(is_asked.then(|| factored.renew(&self.data.request(), &self.redraw, has_outputs)).transpose()?)
    }
}

pub struct Forecast<'a> {
    pub factored: &'a Factored,
    /// Without them, every point is from the prior.
    points: Option<&'a Draws>,
    renewed: Option<&'a Renewed>,
    /// Of the columns that `points` do not give.
    prior: Option<Prior<'a>>,
    seed: u64,
    rejections: AtomicUsize,
    has_averaged: AtomicBool,
}

impl<'a> Forecast<'a> {
    pub fn new(
        fitted: &'a Factored,
        points: Option<&'a Draws>,
        renewed: Option<&'a Renewed>,
        seed: u64,
    ) -> Result<Self, Failure> {
        let factored = renewed.map_or(fitted, |it| &it.factored);
        let prior = match (points, renewed) {
            (None, _) => Some(factored.prior()?),
            (_, Some(renewed)) => renewed.population()?,
            _ => None,
        };
        Ok(Self {
            factored,
            points,
            renewed,
            prior,
            seed,
            rejections: Default::default(),
            has_averaged: Default::default(),
        })
    }

    /// Rows that read other outcomes see the observed ones, unless the draws are from the prior.
    pub fn predictive(&self) -> Result<Predictive<'a>, Failure> {
        Ok(self.factored.predictive(self.points.is_none())?)
    }

    /// Each thread needs its own.
    pub fn source(&self) -> Result<Source<'_>, Failure> {
        Ok(Source { forecast: self, sampler: self.prior.as_ref().map(Prior::sampler).transpose()? })
    }

    /// A row-major table of `count` predictions.
    pub fn simulate(&self, predictive: &Predictive, wanted: Wanted, count: usize) -> Result<Vec<f64>, Failure> {
        let mut table = vec![0.0; count * predictive.columns.len()];
        fill_rows(&mut table, predictive.columns.len(), || {
            let (mut source, mut predictor) = (self.source()?, predictive.predictor());
            Ok(move |number, row: &mut [f64]| {
                let (point, mut rng) = source.point(number, count)?;
                if !predictor.predict(&point, wanted, &mut rng, row)? {
                    // A draw from the prior may be too extreme to simulate, but a fit's draw must serve.
                    self.points.map_or(Ok(()), |_| Err(predictor.explain(&point)))?;
                    row.fill(f64::NAN);
                }
                self.has_averaged.fetch_or(predictor.has_averaged, Ordering::Relaxed);
                Ok(())
            })
        })?;
        Ok(table)
    }

    /// What the user should know of the draws so far.
    pub fn remark(&self, findings: &mut Findings) {
        let saved = &self.factored.saved;
        let unseen =
            Vec::from_iter(self.renewed.iter().flat_map(|it| it.unseen()).map(|it| labelled(&saved.labels, &it)));
        if self.points.is_some() && !unseen.is_empty() {
            findings
                .notes
                .push(format!("Unseen groups were drawn from their population distribution: {}. No outcome of the new rows informs them.", listed(&unseen, 5)));
        }
        if let Some(span) = self.factored.dependence() {
            let manner = if self.points.is_some() {
                "predicted from those that are given, and from draws of any others"
            } else {
                "simulated from the draws before it"
            };
            findings.notes.push(format!(
                "Later rows depend on earlier outcomes, at {}. Each is {manner}.",
                place(saved.sources(), span)
            ));
        }
        if self.has_averaged.load(Ordering::Relaxed) {
            let count = ppl_model::workflow::AVERAGED_DRAWS;
            findings.notes.push(format!(
                "Where a mean has no formula, it is that of {count} draws, so its spread is a little too wide."
            ));
        }
        if let rejections @ 1.. = self.rejections.load(Ordering::Relaxed) {
            let draws = counted(rejections, "draw");
            findings.warnings.push(format!(
                "The model rejected {draws} from the prior, and they were made again. Is the prior too wide?"
            ));
        }
    }
}

pub struct Source<'f> {
    forecast: &'f Forecast<'f>,
    sampler: Option<PriorSampler<'f>>,
}

impl Source<'_> {
    /// One of `count` points, which are spread evenly over the fit's, with the random stream for what follows from it.
    pub fn point(&mut self, number: usize, count: usize) -> Result<(Vec<f64>, Rng), Failure> {
        let Forecast { points, renewed, prior, seed, rejections, .. } = self.forecast;
        let mut rng = Stream::Predictions.rng(*seed, number);
        let mut point = match (points.map(|it| it.row(number * it.count() / count)), renewed) {
            (Some(row), Some(renewed)) => renewed.widen(row),
            (Some(row), None) => row.to_vec(),
            (None, _) => prior.iter().flat_map(|it| it.point()).copied().collect(),
        };
        if let Some(sampler) = &mut self.sampler {
            sampler.draw(&mut point, &mut rng)?;
            rejections.fetch_add(std::mem::take(&mut sampler.rejections), Ordering::Relaxed);
        }
        Ok((point, rng))
    }
}
