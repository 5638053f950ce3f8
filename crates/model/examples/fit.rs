// Compiles a model, evaluates its gradient, and samples from it.

use ppl_infer::{Density, Draw, Rng, Sampler, Settings, Sink, Stream};
use ppl_io::Data;
use ppl_model::{Evaluator, Program};

const MODEL: &str = "
    data { int flips; int heads; }
    parameters { real<lower=0, upper=1> chance; }
    model { heads ~ binomial(flips, chance); }";

/// Keeps one chain's values of `chance`.
struct Chances {
    values: Vec<f64>,
    /// For generated quantities.
    rng: Rng,
}

impl Sink<Evaluator<'_>> for Chances {
    type Error = ppl_infer::Error<ppl_model::Error>;

    fn record(&mut self, draw: Draw<'_>, evaluator: &mut Evaluator<'_>) -> Result<(), Self::Error> {
        // One value for each of `model.columns()`.
        let mut row = [0.0];
        evaluator.outputs(draw.position, &mut self.rng, &mut row)?;
        self.values.push(row[0]);
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Compile: the native code is specialised to the data.
    let program = Program::check("coin.model".as_ref(), MODEL.into())?;
    let seed = 1;
    let model = program.compile(Data::from_json(r#"{"flips": 10, "heads": 7}"#)?, seed)?;

    // Evaluate: positions are unconstrained, so 0 is a chance of one half.
    let mut gradient = vec![0.0; model.dimension()];
    let log_density = model.evaluator().evaluate(&[0.0], &mut gradient)?;
    assert!((log_density - (120.0f64 / 4096.0).ln()).abs() < 1e-12 && (gradient[0] - 2.0).abs() < 1e-12);

    // Sample: each chain has its own evaluator, and hands its draws to its own sink.
    let settings = Settings { seed, ..Settings::default() };
    let mut sampler = Sampler::warm_up(&settings, || model.evaluator(), |_| {})?;
    let sink = |chain| Chances { values: Vec::new(), rng: Stream::Outputs.rng(seed, chain) };
    let mut sinks: Vec<_> = (0..settings.chains).map(sink).collect();
    sampler.draw(1000, &mut sinks)?;

    let mean = sinks.iter().flat_map(|sink| &sink.values).sum::<f64>() / 4000.0;
    println!("The posterior mean is {mean:.3}.");
    assert!((mean - 8.0 / 12.0).abs() < 0.02, "the posterior is beta(8, 4)");
    Ok(())
}
