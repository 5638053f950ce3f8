//! Hierarchies from source to draws: what the compiler finds, and what the sampler makes of it.

use ppl_infer::{Density, Draw, MetricKind, Sampler, Settings, Sink};
use ppl_model::{Evaluator, Model, Program};

fn compile(text: &str) -> Model {
    Program::check("test.model".as_ref(), text.into()).unwrap().compile(Default::default(), 1).unwrap()
}

/// Whether each group is centred, with its coordinates.
#[track_caller]
fn expect_groups(parameters: &str, statements: &str, expected: &[(bool, &[u32])]) {
    let model = compile(&format!("parameters {{ {parameters} }} model {{ {statements} }}"));
    let groups = model.hierarchy().groups.iter();
    let found = groups.map(|group| (group.is_centred, Vec::from_iter(group.elements.iter().map(|it| it.coordinate))));
    let expected = expected.iter().map(|&(is_centred, coordinates)| (is_centred, coordinates.to_vec()));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
}

#[test]
fn finds_a_hierarchy_written_either_way() {
    let (centred, standard) = ([(true, &[2, 3][..])], [(false, &[2, 3][..])]);
    let plain = "real mu; real<lower=0> tau; vector[2] x;";
    expect_groups(plain, "x ~ normal(mu, tau);", &centred);
    expect_groups(plain, "for (i in 1:2) target += student_t_lpdf(x[i] | 3, i * mu, 1 / sqrt(tau));", &centred);
    expect_groups("real mu; real<lower=0, upper=5> tau; vector<lower=0>[2] x;", "x ~ lognormal(mu, tau);", &centred);
    expect_groups(plain, "x ~ std_normal(); [1, 2] ~ normal(mu + tau * x, 1);", &standard);
    let multiplied = "real mu; real<lower=0> tau; vector<offset=mu, multiplier=tau>[2] x;";
    expect_groups(multiplied, "x ~ normal(mu, tau);", &standard);
}

#[test]
fn leaves_out_what_is_no_hierarchy() {
    let plain = "real mu; real<lower=0> tau; vector[5] x;";
    expect_groups(plain, "x ~ normal(0, 1); 1 ~ normal(mu * x, tau);", &[]);
    expect_groups(plain, "x[2:] ~ normal(mu * x[:4], tau);", &[]);
    expect_groups(plain, "x ~ normal(mu, exp(x));", &[]);
}

#[test]
fn puts_each_group_after_those_that_it_depends_on() {
    let nested = "real inner; vector[2] outer; real<lower=0> tau;";
    expect_groups(nested, "inner ~ normal(sum(outer), 1); outer ~ normal(0, tau);", &[(true, &[1, 2]), (true, &[0])]);
    expect_groups("real a; real b;", "a ~ normal(b, 1); b ~ normal(a, 1);", &[(true, &[1])]);
    let correlated = "array[2] vector[2] x; vector<lower=0>[2] tau; cholesky_factor_corr[2] L;";
    let centred = "x ~ multi_normal_cholesky([0, 0]', diag_pre_multiply(tau, L));";
    expect_groups(correlated, centred, &[(true, &[0, 2]), (true, &[1, 3])]);
    let standard = "for (z in x) { z ~ std_normal(); 1 ~ normal(diag_pre_multiply(tau, L) * z, 1); }";
    expect_groups(correlated, standard, &[(false, &[0, 2]), (false, &[1, 3])]);
}

#[derive(Clone, Default)]
struct Kept {
    positions: Vec<Vec<f64>>,
    divergences: usize,
    leapfrogs: u64,
}

impl Sink<Evaluator<'_>> for Kept {
    type Error = ppl_infer::Error<ppl_model::Error>;

    fn record(&mut self, draw: Draw<'_>, evaluator: &mut Evaluator) -> Result<(), Self::Error> {
        let as_written = evaluator.evaluate(draw.position, &mut vec![0.0; draw.position.len()])?;
        assert!((draw.log_density - as_written).abs() < 1e-6, "{} is not {as_written}", draw.log_density);
        self.positions.push(draw.position.to_vec());
        self.divergences += usize::from(draw.divergent);
        self.leapfrogs += draw.leapfrogs;
        Ok(())
    }
}

impl Kept {
    fn sample(text: &str, settings: Settings) -> Kept {
        let (model, mut chains) = (compile(text), vec![Kept::default(); settings.chains]);
        Sampler::warm_up(&settings, || model.evaluator(), |_| {}).unwrap().draw(2500, &mut chains).unwrap();
        Kept {
            divergences: chains.iter().map(|chain| chain.divergences).sum(),
            leapfrogs: chains.iter().map(|chain| chain.leapfrogs).sum(),
            positions: chains.into_iter().flat_map(|chain| chain.positions).collect(),
        }
    }

    #[track_caller]
    fn expect(&self, of: impl Fn(&[f64]) -> f64, expected: f64, tolerance: f64) {
        let mean = self.positions.iter().map(|position| of(position)).sum::<f64>() / self.positions.len() as f64;
        assert!((mean - expected).abs() < tolerance, "{mean} is not {expected}");
    }

    #[track_caller]
    fn expect_short_trajectories(&self) {
        let mean = self.leapfrogs as f64 / self.positions.len() as f64;
        assert!(mean < 12.0, "{mean} leapfrog steps for a draw");
    }
}

#[test]
fn the_neck_of_a_funnel_has_its_mass() {
    let funnel = "parameters { real v; vector[9] x; } model { v ~ normal(0, 3); x ~ normal(0, exp(v / 2)); }";
    let draws = Kept::sample(funnel, Settings::default());
    // The normal tail beyond two standard deviations.
    draws.expect(|x| f64::from(x[0] < -6.0), 0.02275, 0.007);
    draws.expect(|x| f64::from(x[0] > 6.0), 0.02275, 0.007);
    draws.expect(|x| x[1] * x[1] / x[0].exp(), 1.0, 0.08);
    assert_eq!(draws.divergences, 0);
    draws.expect_short_trajectories();
}

/// Rubin (1981), as in Gelman and others, "Bayesian Data Analysis", section 5.5.
const EFFECTS: [f64; 8] = [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0];
const ERRORS: [f64; 8] = [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0];
const CENTRED: &str = "x ~ normal(mu, tau); effects ~ normal(x, errors);";
const STANDARD: &str = "x ~ std_normal(); effects ~ normal(mu + tau * x, errors);";

/// Checks the posterior of the scale against quadrature, with the effects and their mean integrated out.
#[track_caller]
fn expect_schools(statements: &str, errors: [f64; 8], settings: Settings) {
    let text = format!(
        "parameters {{ real<lower=0> tau; real mu; vector[8] x; }}
         model {{ row_vector[8] effects = {EFFECTS:?}, errors = {errors:?}; tau ~ cauchy(0, 5); {statements} }}"
    );
    let density = |log_scale: f64| {
        let variance = (2.0 * log_scale).exp();
        let precisions = errors.map(|error| 1.0 / (variance + error * error));
        let moment = |power| EFFECTS.iter().zip(precisions).map(|(y, weight)| y.powi(power) * weight).sum::<f64>();
        let spread = moment(2) - moment(1).powi(2) / moment(0);
        let likelihood = (precisions.iter().product::<f64>() / moment(0)).sqrt() * (-0.5 * spread).exp();
        likelihood * variance.sqrt() / (25.0 + variance)
    };
    let grid = (-2000..1000).map(|step| (f64::from(step) + 0.5) / 100.0);
    let integral = |of: fn(f64) -> f64| grid.clone().map(|at| of(at) * density(at)).sum::<f64>();
    let mean = |of| integral(of) / integral(|_| 1.0);
    let deviation = (mean(|at| at * at) - mean(|at| at).powi(2)).sqrt();

    let draws = Kept::sample(&text, settings);
    draws.expect(|x| x[0], mean(|at| at), 0.07 * deviation);
    draws.expect(|x| f64::from(x[0] < -1.0), mean(|at| f64::from(at < -1.0)), 0.016);
    assert!(draws.divergences <= 4, "{} divergences", draws.divergences);
    draws.expect_short_trajectories();
}

#[test]
fn eight_schools_are_easy_in_either_form_with_weak_or_strong_data() {
    for (seed, statements) in [CENTRED, STANDARD].into_iter().enumerate() {
        let settings = Settings { seed: seed as u64, ..Settings::default() };
        expect_schools(statements, ERRORS, settings.clone());
        expect_schools(statements, ERRORS.map(|error| error / 100.0), settings);
    }
}

#[test]
fn a_scale_that_starts_near_zero_recovers() {
    for statements in [CENTRED, STANDARD] {
        for others in [f64::NAN, 0.5, 2.0] {
            let start = [&[1e-20f64.ln(), 2.0][..], &[others; 8]].concat();
            expect_schools(statements, ERRORS, Settings { starts: vec![start], ..Settings::default() });
        }
    }
}

#[test]
fn a_random_walk_loses_its_funnel() {
    let walk = "parameters { real v; vector[30] x; }
        model { v ~ normal(0, 2); x[1] ~ normal(0, 1); x[2:] ~ normal(x[:29] + 0.1, exp(v)); }";
    let draws = Kept::sample(walk, Settings::default());
    draws.expect(|x| f64::from(x[0] < -4.0), 0.02275, 0.007);
    draws.expect(|x| ((x[30] - x[1] - 2.9) / x[0].exp()).powi(2) / 29.0, 1.0, 0.08);
    draws.expect_short_trajectories();
}

/// The reference has the weights integrated out.
#[test]
fn weights_that_the_data_ties_together_are_untied() {
    for scales in ["rep_vector(exp(v), 12)", "exp(v - linspaced_vector(12, 0, 1))"] {
        let model = |weights: &str, likelihood: &str| {
            format!(
                "transformed data {{
                   vector[40] y = sin(linspaced_vector(40, 0, 6));
                   matrix[40, 12] bumps;
                   for (n in 1:40) for (k in 1:12) bumps[n, k] = exp(-square(0.3 * n - k) / 4);
                 }}
                 parameters {{ real v; {weights} }}
                 model {{ vector[12] scales = {scales}; v ~ normal(0, 2); {likelihood} }}"
            )
        };
        let joint = model("vector[12] z;", "z ~ std_normal(); y ~ normal(bumps * (scales .* z), 0.02);");
        let covariance = "add_diag(tcrossprod(diag_post_multiply(bumps, scales)), square(0.02))";
        let marginal = compile(&model("", &format!("y ~ multi_normal(zeros_vector(40), {covariance});")));
        let grid = (-300..300).map(|step| f64::from(step) / 100.0);
        let mut evaluator = marginal.evaluator();
        let weights = Vec::from_iter(grid.clone().map(|at| evaluator.evaluate(&[at], &mut [0.0]).unwrap().exp()));
        let mean = grid.zip(&weights).map(|(at, weight)| at * weight).sum::<f64>() / weights.iter().sum::<f64>();

        let draws = Kept::sample(&joint, Settings { metric: Some(MetricKind::Diagonal), ..Settings::default() });
        draws.expect(|x| x[0], mean, 0.02);
        draws.expect_short_trajectories();
    }
}
