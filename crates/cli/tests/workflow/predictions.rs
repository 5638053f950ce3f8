//! `ppl predict` and `ppl query`.

use serde_json::json;

use super::{assert_near, x, y};
use crate::Folder;

const LINE: &str = "parameters { real a, b; real<lower=0> s; real<lower=0, upper=1> p; } model { a ~ normal(0, 5); b ~ std_normal(); s ~ exponential(1);";

/// Functions, the likelihood, and a draw for the third row by hand.
const CASES: [(&str, &str, &str); 9] = [
    ("", "y ~ normal_id_glm(to_matrix(x), a, [b]', s);", "normal_rng(a + b * x[3], s)"),
    ("", "for (n in 1:N) y[n] ~ normal(a, s) T[w[n], ];", "a + s * inv_Phi(uniform_rng(normal_cdf(w[3] | a, s), 1))"),
    (
        "",
        "y ~ normal(-9, 2); target += -normal_lccdf(w | -9, 2);",
        "-9 - 2 * inv_Phi(uniform_rng(0, normal_cdf(-w[3] | 9, 2)))",
    ),
    (
        "",
        "for (n in 1:N) target += normal_lpdf(y[n] | a, s) - log_diff_exp(normal_lcdf(8 | a, s), normal_lcdf(w[n] | a, s));",
        "a + s * inv_Phi(uniform_rng(normal_cdf(w[3] | a, s), normal_cdf(8 | a, s)))",
    ),
    (
        "",
        "for (n in 1:N) target += log_sum_exp(log(p) + normal_lpdf(y[n] | 3, s), log1m(p) + lognormal_lpdf(y[n] | 1.6, 0.1));",
        "bernoulli_rng(p) ? normal_rng(3, s) : lognormal_rng(1.6, 0.1)",
    ),
    (
        "",
        "for (n in 1:N) target += n == 3 ? weibull_lccdf(y[n] | 3, s) : weibull_lpdf(y[n] | 3, s);",
        "weibull_rng(3, s)",
    ),
    (
        "real shifted_lpdf(real y, real s) { return -(y - 1) / s - log(s); } real shifted_rng(real s) { return 1 + exponential_rng(1 / s); }",
        "for (n in 1:N) y[n] ~ shifted(s);",
        "1 + s * exponential_rng(1)",
    ),
    (
        "real robust_lpdf(real y, real a, real p) { return log_mix(p, normal_lpdf(y | a, 1), normal_lpdf(y | a, 3)); }",
        "for (n in 1:N) y[n] ~ robust(a, p);",
        "normal_rng(a, bernoulli_rng(p) ? 1 : 3)",
    ),
    (
        "real part_lpdf(array[] real y, int i, int j, real a, real s) { return normal_lpdf(y | a, s); }",
        "target += reduce_sum(part_lpdf, to_array_1d(y), 1, a, s);",
        "normal_rng(a, s)",
    ),
];

#[test]
fn predictions_equal_draws_written_by_hand() {
    let folder = Folder::with_rows();
    for (functions, likelihood, by_hand) in CASES {
        folder.fit("fit", &format!("functions {{ {functions} }} DATA {LINE} {likelihood} }} generated quantities {{ real own = {by_hand}; }}"));
        let own = folder.json("summary fit --json --mass 0.6")["variables"]["own"].take();
        let [drawn, expected] = ["", "--expected --draws 500"]
            .map(|option| folder.json(&format!("predict fit --json --mass 0.6 {option}"))["variables"]["y.3"].take());
        let tolerance = 0.15 * own["sd"].as_f64().unwrap();
        for (key, actual) in [("lower", &drawn), ("median", &drawn), ("upper", &drawn), ("mean", &expected)] {
            assert!(
                (actual[key].as_f64().unwrap() - own[key].as_f64().unwrap()).abs() < tolerance,
                "{likelihood}\n{key}: {actual}\n{own}"
            );
        }
    }
}

#[test]
fn every_formula_for_a_mean_is_the_mean_of_the_draws() {
    let reals = "normal(1, 2); std_normal(); student_t(9, 1, 2); double_exponential(1, 2); logistic(1, 2); gumbel(1, 2);
        exp_mod_normal(1, 2, 0.5); skew_normal(1, 2, 3); skew_double_exponential(1, 2, 0.3); lognormal(1, 0.5); exponential(2);
        gamma(3, 2); inv_gamma(7, 2); chi_square(3); inv_chi_square(12); scaled_inv_chi_square(12, 2); weibull(2, 3); rayleigh(2);
        pareto(0.2, 7); pareto_type_2(-1, 2, 7); frechet(7, 2); loglogistic(2, 7); beta(2, 3); beta_proportion(0.3, 5); uniform(0, 3)";
    let ints = "bernoulli(0.3); bernoulli_logit(1); binomial(9, 0.3); binomial_logit(9, 1); beta_binomial(9, 2, 3);
        poisson_binomial([0.2, 0.7]); discrete_range(0, 5); poisson(3); poisson_log(1); neg_binomial(3, 2); neg_binomial_2(3, 2);
        neg_binomial_2_log(1, 2); yule_simon(7); hypergeometric(4, 5, 7); beta_neg_binomial(3, 9, 2); categorical([0.2, 0.3, 0.5]');
        categorical_logit([0, 1, 2]'); ordered_logistic(1, [0, 1.5]'); ordered_probit(1, [0, 1.5]')";
    let pairs = "dirichlet([1, 3]'); multi_normal([1, 2]', I); multi_normal_cholesky([1, 2]', I); multi_normal_prec([1, 2]', I);
        multi_student_t(9, [1, 2]', I); multi_student_t_cholesky(9, [1, 2]', I)";
    let (mut declarations, mut model, mut data) = (String::new(), String::new(), json!({}));
    for (laws, ty, value) in
        [(reals, "real", json!(0.5)), (ints, "int", json!(1)), (pairs, "vector[2]", json!([0.5, 0.5]))]
    {
        for law in laws.split(';').map(str::trim) {
            let name = format!("of_{}", law.split('(').next().unwrap());
            (declarations, model) = (format!("{declarations} {ty} {name};"), format!("{model} {name} ~ {law};"));
            data[name] = value.clone();
        }
    }
    let text = format!(
        "data {{ {declarations} }} transformed data {{ matrix[2, 2] I = identity_matrix(2); }} model {{ {model} }}"
    );
    let folder = Folder::new().with("laws.model", &text).with("laws.json", &data.to_string());
    let [drawn, exact] = ["--draws 40000", "--expected --draws 2"]
        .map(|it| folder.json(&format!("predict laws.model --data laws.json --json {it}")));
    assert_eq!(exact["notes"], json!([]));
    for (name, own) in drawn["variables"].as_object().unwrap() {
        let gap = own["mean"].as_f64().unwrap() - exact["variables"][name]["mean"].as_f64().unwrap();
        assert!(gap.abs() < 4.5 * own["sd"].as_f64().unwrap() / 200.0, "{name}: {gap}");
    }
}

#[test]
fn a_discrete_truncation_keeps_its_ends() {
    let folder = Folder::with_rows();
    for rate in [2, 60] {
        folder.fit(
            "fit",
            &format!(
                "parameters {{ real a; }} model {{ a ~ std_normal(); for (n in 1:N) g[n] ~ poisson({rate}) T[1, 4]; }}"
            ),
        );
        let masses = Vec::from_iter((1..=4).map(|k| (1..=k).map(|i| f64::from(rate) / f64::from(i)).product::<f64>()));
        for value in 0..=5_usize {
            let mass = masses.get(value.wrapping_sub(1)).map_or(0.0, |it| it / masses.iter().sum::<f64>());
            assert_near(
                &folder.json(&format!("query fit g_rep[1]=={value} --json"))["mean"],
                mass,
                if mass > 0.0 { 0.03 } else { 0.0 },
            );
        }
    }
}

#[test]
fn a_likelihood_with_no_draw_names_what_to_add() {
    let folder = Folder::with_rows();
    for (functions, likelihood, phrases) in [
        (
            "real mine_lpdf(real y, real a) { return -square(y - a); }",
            "for (n in 1:N) y[n] ~ mine(a);",
            ["`mine` has no `_rng`", "define `mine_rng`"],
        ),
        ("", "target += -dot_self(y - a);", ["has no variate", "write it as a density"]),
        (
            "",
            "for (n in 1:N) if (y[n] > 4) y[n] ~ normal(a, s); else y[n] ~ normal(a, 1);",
            ["a branch on the outcome", "mine_rng"],
        ),
        (
            "",
            "for (n in 1:N) target += log(0.3 * exp(normal_lpdf(y[n] | a, s)) + 0.01);",
            ["not a density", "mine_rng"],
        ),
        (
            "",
            "for (n in 1:N) target += log_sum_exp(normal_lpdf(y[n] | a, s), normal_lpdf(y[n] | b, s));",
            ["not a density", "mine_rng"],
        ),
    ] {
        folder.fit("fit", &format!("functions {{ {functions} }} DATA {LINE} {likelihood} }}"));
        folder.check(1, "predict fit", &phrases);
    }
}

const GROUPS: &str = "parameters { real a, b; real<lower=0> s, t; vector[J] z; }
    model { a ~ normal(0, 5); b ~ normal(0, 5); s ~ exponential(1); t ~ exponential(1); z ~ normal(0, t); y ~ normal(a + b * c + z[g], s); }";
const GROUP_DATA: &str = "data { int N, J; vector[N] x, y; array[N] int<lower=1, upper=J> g; }";

fn fit_groups(folder: &Folder, centring: &str) {
    let text = format!(
        "functions {{ vector scaled(vector v) {{ return (v - mean(v)) / sd(v); }} }} {GROUP_DATA} transformed data {{ {centring} }} {GROUPS}"
    );
    std::fs::write(folder.path("groups.model"), text).unwrap();
    let rows = (0..super::ROWS).map(|row| format!("{},{},{}\n", x(row), y(row), ["A", "B", "C", "D"][row % 4]));
    std::fs::write(folder.path("old.csv"), ["x,y,g\n".into()].into_iter().chain(rows).collect::<String>()).unwrap();
    folder.run(0, "sample groups.model --data old.csv --seed 1 --output fit --force");
}

#[test]
fn a_row_given_alone_has_its_own_distribution() {
    let folder = Folder::new()
        .with("one.csv", &format!("g,x\nC,{}\n", x(6)))
        .with("one.json", &json!({ "x": [x(6)], "g": [3] }).to_string());
    for centring in [
        "real m = mean(x); vector[N] c = x - m;",
        "vector[N] c = scaled(x);",
        "vector[N] c; for (n in 1:N) c[n] = sum([x[n], 1]);",
    ] {
        fit_groups(&folder, centring);
        let among = folder.json("predict fit --expected --json")["variables"]["y.7"].take();
        for file in ["one.csv", "one.json"] {
            let alone = folder.json(&format!("predict fit --data {file} --expected --json"))["variables"]["y.1"].take();
            ["mean", "sd", "upper"]
                .into_iter()
                .for_each(|key| assert_near(&alone[key], among[key].as_f64().unwrap(), 1e-9));
            assert!(alone["observed"].is_null());
        }
    }
    fit_groups(&folder, "real total = 0; for (n in 1:N) total += x[n]; vector[N] c = x - total / N;");
    folder.check(1, "predict fit --data one.csv", &["`total` depends on all the rows"]);
    fit_groups(&folder, "real top = 0; for (n in 1:N) top = fmax(top, x[n]); vector[N] c = x / top;");
    folder.check(1, "predict fit --data one.csv", &["`top` depends on all the rows"]);
    fit_groups(&folder, "vector[N] c = linspaced_vector(N, 1, N);");
    folder.check(1, "predict fit --data one.csv", &["`c` depends on all the rows"]);
}

#[test]
fn an_unseen_group_comes_from_its_population() {
    let folder = Folder::new()
        .with("new.csv", "g,x\nAa,0\nB,0\n")
        .with("few.json", r#"{"J": 2, "x": [0], "g": [1]}"#)
        .with("short.csv", "g\nA\n");
    fit_groups(&folder, "vector[N] c = x;");
    folder.check(0, "predict fit --data new.csv", &["population distribution: z[Aa]"]);
    let new = folder.json("predict fit --data new.csv --expected --json --mass 0.5")["variables"].take();
    for (column, by_hand, tolerance) in [("y.1", "normal_rng(a,t)", 0.06), ("y.2", "a+z[2]", 1e-9)] {
        let own = folder.json(&format!("query fit {by_hand} --json --mass 0.5 --seed 2"));
        ["lower", "upper"]
            .into_iter()
            .for_each(|key| assert_near(&new[column][key], own[key].as_f64().unwrap(), tolerance));
    }
    folder.check(1, "predict fit --data few.json", &["4 levels, but `J` is given as 2"]);
    folder.check(1, "predict fit --data short.csv", &["has no `x`"]);
    folder.check(0, "predict fit --by g", &["mean(y) for g = C"]);

    let folder = folder.with("home.csv", "county,ground floor,uranium\nNew,TRUE,9\n");
    folder.run(0, "sample radon.model --data homes.csv --data counties.csv --seed 1 --output radon");
    let [new, own] = ["predict radon --data home.csv --json", "query radon base+9*per_uranium+floor_effect --json"]
        .map(|it| folder.json(it));
    assert_near(&new["variables"]["log_radon.1"]["mean"], own["mean"].as_f64().unwrap(), 0.05);

    folder.run(0, "sample eight_schools.model --data eight_schools.json --seed 1 --output schools");
    folder.check(1, "predict schools --data eight_schools.json", &["has a value for each row", "--redraw"]);
}

#[test]
fn a_group_that_would_change_the_others_is_refused() {
    let folder = Folder::with_rows().with("new.json", r#"{"J": 5, "g": [5]}"#);
    for (size, effects) in [("J - 1", "append_row(z, -sum(z))"), ("J", "z - mean(z)")] {
        let model = format!(
            "data {{ int N, J; vector[N] y; array[N] int g; }} parameters {{ vector[{size}] z; }}
             model {{ z ~ std_normal(); vector[J] effects = {effects}; y ~ normal(4 + effects[g], 1); }} // DATA"
        );
        folder.fit("fit", &model);
        folder.check(1, "predict fit --data new.json", &["when `z` gains elements"]);
    }
}

#[test]
fn a_query_on_new_rows_keeps_summaries_and_reads_no_placeholder() {
    let folder = Folder::with_rows().with("new.json", r#"{"x": [0, 50]}"#);
    let model =
        "data { int N; vector[N] x, y; } parameters { real a, b; } model { y ~ normal(a + b * (x - mean(x)), 1); }
        generated quantities { real origin = (a - b * mean(x)) / sd(y); vector[N] residual = y - a; } // DATA";
    folder.fit("fit", model);
    assert_near(
        &folder.json("query fit origin --data new.json --json")["mean"],
        folder.json("query fit origin --json")["mean"].as_f64().unwrap(),
        1e-9,
    );
    folder.check(1, "query fit mean(y) --data new.json", &["`y` needs outcomes"]);
    folder.check(1, "query fit residual --data new.json", &["`residual` needs outcomes"]);
}

#[test]
fn new_rows_see_the_outcomes_that_are_given_and_draws_of_the_others() {
    let folder = Folder::with_rows().with("given.json", r#"{"x": [50]}"#).with("three.json", r#"{"N": 3}"#);
    let start = "data { int N; vector[N] x, y; } parameters { real a; } model { a ~ std_normal(); x ~ normal(3, 2);";
    folder.fit("fit", &format!("{start} y ~ normal(x, 1); }} // DATA"));
    assert_near(&folder.json("predict fit --data given.json --json")["variables"]["y.1"]["mean"], 50.0, 0.1);
    assert_near(&folder.json("predict fit --data three.json --json")["variables"]["y.1"]["sd"], 5.0_f64.sqrt(), 0.1);
    folder.fit("fit", &format!("{start} y[2:N] ~ normal(y[1:N - 1], 1); }} // DATA"));
    folder.check(1, "predict fit --data three.json", &["some of `y` has no density"]);
}

#[test]
fn a_statistic_that_the_model_misses_is_a_warning() {
    let folder = Folder::with_rows();
    folder.fit("fit", "parameters { real a; } model { a ~ std_normal(); k ~ poisson_log(a); }");
    let answer = folder.json("predict fit --stat mean,zeros --json --output draws.csv");
    assert_near(&answer["statistics"]["mean(k)"]["p_above"], 0.5, 0.1);
    assert_eq!(answer["reasons"], json!(["The predictions do not reproduce zeros(k)."]));
    assert!(folder.read("draws.csv").starts_with("k.1,k.2,") && folder.read("draws.csv").lines().count() == 4001);
    folder.check(1, "predict fit --output draws.csv", &["is there already"]);
    assert_eq!(folder.run(0, "predict fit"), folder.run(0, "predict fit"));
}

#[test]
fn a_query_gives_the_chance_that_b_is_better() {
    let model = "data { int a, b; } parameters { real<lower=0, upper=1> theta_a, theta_b; }
        transformed parameters { vector[2] both = [theta_a, theta_b]'; } model { a ~ binomial(1000, theta_a); b ~ binomial(1000, theta_b); }";
    let folder = Folder::new().with("ab.model", model);
    folder.run(0, "sample ab.model --set a=120 --set b=145 --seed 1 --output fit --draws 5000 --save=");
    // The exact chance is a finite sum of beta functions.
    let answer = folder.json("query fit theta_b>theta_a --json");
    assert_near(&answer["mean"], 0.9503, 3.0 * answer["mcse"].as_f64().unwrap());
    let several = folder.json("query fit both*1000,b_rep --json")["variables"].take();
    assert_near(&several["(both*1000)[1]"]["mean"], 121_000.0 / 1002.0, 0.5);
    assert_near(&several["b_rep"]["sd"], 15.76, 0.5);
    folder.check(1, "query fit theta_c", &["did you mean `theta_", "query:1:1"]);
    folder.check(1, "query fit both[3]", &["index 3 is out of range"]);
    folder.check(1, "query fit 1);print(2", &["not an expression"]);
    folder.check(1, "query fit theta_a>", &["query:1"]);
}
