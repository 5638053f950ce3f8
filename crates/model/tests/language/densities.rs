use crate::{assert_close, compile, evaluate, try_compile};

fn is_impossible(statement: &str) -> bool {
    let compiled = try_compile(&format!("parameters {{ real rate; }} model {{ {statement} }}"), "{}");
    compiled.is_err_and(|error| error.diagnostics[0].message.contains("has no density"))
}

fn log_density(statement: &str, rate: f64) -> f64 {
    evaluate(&compile(&format!("parameters {{ real rate; }} model {{ {statement} }}"), "{}"), &[rate]).0
}

#[test]
fn vectorised_densities_sum_their_rows() {
    let text = "data { vector[3] y; array[3] int group; } parameters { vector[2] mu; } model { y ~ normal(2 * mu[group], 1); }";
    let (value, gradient) = evaluate(&compile(text, r#"{"y": [1, 2, 5], "group": [1, 2, 2]}"#), &[0.0, 1.0]);
    assert_close(value, -5.0 - 1.5 * std::f64::consts::TAU.ln());
    assert_close(gradient[0], 2.0);
    assert_close(gradient[1], 6.0);
}

#[test]
fn continuous_truncation_divides_by_the_mass() {
    let mass = |x: f64| (-2.0 * x).exp();
    let plain = 2f64.ln() - 3.0;
    assert_close(log_density("1.5 ~ exponential(rate) T[1, ];", 2.0), plain + 2.0);
    assert_close(log_density("1.5 ~ exponential(rate) T[, 2];", 2.0), plain - (1.0 - mass(2.0)).ln());
    let both = plain - (mass(1.0) - mass(2.0)).ln();
    assert_close(log_density("[1.5, 1.5] ~ exponential(rate) T[1, 2];", 2.0), 2.0 * both);
    assert_close(log_density("1.5 ~ exponential([rate, rate]) T[1, 2];", 2.0), 2.0 * both);
    assert_eq!(log_density("[1.5, 3] ~ exponential(rate) T[1, rate];", 2.0), f64::NEG_INFINITY);
    assert!(is_impossible("[1.5, 3] ~ exponential(rate) T[1, 2];"));
}

#[test]
fn discrete_truncation_includes_its_bounds() {
    // The masses at 0, 1, 2 and 3 are in the ratios 1 : 2 : 2 : 4/3.
    assert_close(log_density("1 ~ poisson(rate) T[1, 3];", 2.0), (3.0f64 / 8.0).ln());
    assert_close(log_density("2 ~ poisson(rate) T[0, 2];", 2.0), 0.4f64.ln());
    assert_close(log_density("1 ~ poisson(rate) T[1, ];", 2.0), (2.0 / 2f64.exp_m1()).ln());
    assert!(is_impossible("0 ~ poisson(rate) T[1, ];"));
}

#[test]
fn the_target_can_be_read_and_added_to() {
    assert_close(log_density("target += [rate, 1]; target += 2 * target();", 2.0), 9.0);
    assert_close(log_density("target += exponential_cdf({1, 2} | rate);", 1.0), (-1f64).exp_m1() * (-2f64).exp_m1());
}

#[test]
fn bounds_may_be_containers_of_earlier_parameters() {
    let text = "parameters { real a; vector<lower=[a, 2 * a]'>[2] b; } model { target += b; }";
    assert_eq!(evaluate(&compile(text, "{}"), &[1.0, 0.0, 0.0]), (5.0, vec![3.0, 2.0, 2.0]));
}

#[test]
fn reduce_sum_covers_the_whole_range() {
    let text =
        "functions { real part(array[] real y, int first, int last, real x) { return x * sum(y) + last - first; } }
        parameters { real x; } model { target += reduce_sum(part, {1.0, 2, 3}, 1, x); }";
    assert_eq!(evaluate(&compile(text, "{}"), &[2.0]), (14.0, vec![6.0]));
}

#[test]
fn dropped_constants_are_noted_only_where_they_matter() {
    let warnings = |body: &str| {
        compile(&format!("transformed data {{ int k = 1; }} parameters {{ real x; }} model {{ {body} }}"), "{}")
            .warnings()
            .len()
    };
    assert_eq!(warnings("real z = 2 * x; if (z > 0) x ~ normal(0, 1); else x ~ normal(0, 2);"), 1);
    assert_eq!(warnings("target += log_mix(0.5, normal_lupdf(x | 0, 1), normal_lupdf(x | 0, 2));"), 1);
    assert_eq!(warnings("if (k) x ~ normal(0, 1); target += k * normal_lupdf(x | 0, 1);"), 0);
    assert_eq!(warnings("if (x > 0) target += exp(normal_lpdf(x | 0, 1));"), 0);
}

#[test]
fn a_sum_of_products_in_log_space_does_not_underflow() {
    for classes in [2, 3] {
        let text = format!(
            "parameters {{ vector<lower=0, upper=1>[{classes}] p, q; }}
             model {{ target += log_sum_exp(log(0.5 * p) + log(0.5 * q)) - sum(log(p) + log1m(p) + log(q) + log1m(q)); }}"
        );
        let model = compile(&text, "{}");
        for (logit, log_chance) in [(0.0, -(2f64.ln())), (-500.0, -500.0)] {
            let (density, gradient) = evaluate(&model, &vec![logit; 2 * classes]);
            assert_close(density, (0.25 * classes as f64).ln() + 2.0 * log_chance);
            assert_close(gradient[0], (1.0 - log_chance.exp()) / classes as f64);
        }
    }
}
