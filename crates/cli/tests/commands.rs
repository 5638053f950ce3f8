//! The `ppl` binary, called as a user calls it.

mod approximations;
mod data;
mod fits;
mod review;
mod workflow;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const COIN: &str = "sample coin.model --data coin.json";

/// A working folder that starts with a copy of the examples.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")).unwrap() {
            let entry = entry.unwrap();
            if entry.path().is_file() {
                fs::copy(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
            }
        }
        folder
    }

    fn with(self, name: &str, text: &str) -> Self {
        fs::write(self.path(name), text).unwrap();
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, call: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ppl"));
        command.args(call.split_whitespace()).current_dir(self.0.path()).env_remove("CLICOLOR_FORCE");
        command
    }

    /// Standard output if `status` is 0, and otherwise standard error.
    #[track_caller]
    fn run(&self, status: i32, call: &str) -> String {
        let output = self.command(call).output().unwrap();
        let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{call}\n{error}");
        if status == 0 { out } else { error }
    }

    #[track_caller]
    fn check(&self, status: i32, call: &str, phrases: &[&str]) {
        let text = self.run(status, call);
        let unwrapped = text.split_whitespace().collect::<Vec<_>>().join(" ");
        phrases.iter().for_each(|phrase| assert!(unwrapped.contains(phrase), "no {phrase:?} in:\n{text}"));
    }

    #[track_caller]
    fn json(&self, call: &str) -> Value {
        serde_json::from_str(&self.run(0, call)).unwrap()
    }

    fn fit_example(&self, name: &str) -> Value {
        self.run(0, &format!("sample {name}.model --data {name}.json --seed 1 --draws 4000 --output fit"));
        self.json("summary fit --json")["variables"].take()
    }
}

#[track_caller]
fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() < tolerance, "{value} is not {expected}");
}

#[test]
fn the_coin_has_its_beta_posterior() {
    let folder = Folder::new();
    let chance = &folder.fit_example("coin")["chance"];
    assert_near(&chance["mean"], 0.667, 0.007);
    assert_near(&chance["lower"], 0.390, 0.02);
    assert_near(&chance["upper"], 0.891, 0.01);
    let densest = folder.json("summary fit --json --interval hdi --variables chance");
    assert_near(&densest["variables"]["chance"]["lower"], 0.412, 0.025);
    assert_eq!(densest["variables"].as_object().unwrap().len(), 1);
    let run: Value = serde_json::from_str(&folder.read("fit/run.json")).unwrap();
    assert_eq!((&run["verdict"], &run["divergences"], &run["seed"]), (&json!("ok"), &json!(0), &json!(1)));
    assert!(run["gradient_evaluations"].as_u64().unwrap() > 20_000);
}

#[test]
fn the_regression_agrees_with_least_squares() {
    let variables = Folder::new().fit_example("regression");
    assert_near(&variables["intercept"]["mean"], 1.5287, 0.005);
    assert_near(&variables["slope"]["mean"], 0.8762, 0.003);
    assert_near(&variables["y_new"]["mean"], 1.5287 + 4.0 * 0.8762, 0.03);
}

#[test]
fn the_eight_schools_agree_with_quadrature() {
    // The effects and their mean integrate out in closed form, which leaves an integral over the spread.
    let variables = Folder::new().fit_example("eight_schools");
    assert_near(&variables["mean_effect"]["mean"], 6.546, 0.15);
    assert_near(&variables["spread"]["mean"], 3.276, 0.12);
}

#[test]
fn a_seed_fixes_the_draws_for_any_number_of_threads() {
    let folder = Folder::new();
    let chains = |threads: u32, seed: u32| {
        let fit = format!("fit-{threads}-{seed}");
        folder
            .run(0, &format!("sample regression.model -d regression.json --threads {threads} --seed {seed} -o {fit}"));
        [1, 2, 3, 4].map(|chain| folder.read(&format!("{fit}/chain-{chain}.csv")))
    };
    let reference = chains(1, 7);
    assert!(reference == chains(4, 7) && reference != chains(4, 8));
    let header =
        "lp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__,intercept,slope,noise,y_new";
    let mut rows = reference[0].lines().filter(|line| !line.starts_with('#'));
    assert_eq!((rows.next(), 1 + rows.count()), (Some(header), 1001));
}

#[test]
fn a_saved_fit_gives_the_same_summary_and_stands_alone() {
    let folder = Folder::new()
        .with("main.model", "parameters { real x; }\nmodel {\n#include prior.model\n}")
        .with("prior.model", "x ~ normal(0, 1);");
    let printed = folder.run(0, "sample main.model --seed 1 -o fit");
    assert_eq!(printed.split_once('\n').unwrap().1, folder.run(0, "summary fit"));
    fs::remove_file(folder.path("prior.model")).unwrap();
    let draws = folder.read("fit/chain-1.csv");
    folder.run(0, "sample fit/model/main.model --seed 1 -o fit --force");
    assert!(draws == folder.read("fit/chain-1.csv"));
}

#[test]
fn a_fit_is_not_overwritten_by_accident() {
    let folder = Folder::new().with("wrong.json", r#"{"flips": 1, "heads": 2}"#);
    folder.check(0, COIN, &["Saved in coin-fit after"]);
    folder.check(0, COIN, &["Saved in coin-fit-2 after"]);
    let draws = folder.read("coin-fit/chain-1.csv");
    folder.check(1, &format!("{COIN} -o coin-fit"), &["already a fit", "--force"]);
    folder.check(1, &format!("{COIN} -o . --force"), &["is not a fit"]);
    folder.check(1, "sample coin.model -d wrong.json -o coin-fit --force", &["heads"]);
    assert!(
        draws == folder.read("coin-fit/chain-1.csv") && folder.read("coin-fit/data.json").contains("\"flips\": 10,")
    );
    folder.run(0, &format!("{COIN} -o coin-fit --force --chains 2"));
    assert!(!folder.path("coin-fit/chain-3.csv").exists());
}

#[test]
fn a_wrong_call_has_status_2() {
    let folder = Folder::new();
    for flags in ["--chains 0", "--draws -1", "--target-accept 1", "--mass nan", "--max-depth 99", "--draws 99999999"] {
        folder.check(2, &format!("{COIN} {flags}"), &[flags.split(' ').next().unwrap()]);
    }
    for call in ["", "fit", "sample", "compile coin.model --emit nothing", "log-density coin.model"] {
        folder.check(2, call, &["help"]);
    }
}

#[test]
fn a_fault_has_status_1_and_names_its_place() {
    let folder = Folder::new()
        .with("typo.model", "parameters { real sigma; }\nmodel { sigm ~ normal(0, 1); }")
        .with("nowhere.model", "parameters { real x; }\nmodel { x ~ normal(0, x - 5); }")
        .with("improper.model", "parameters { real x; }\nmodel { target += x; }")
        .with("broken.json", "{\"flips\": 10\n \"heads\": 7}")
        .with("points.json", "[[0], [1, 2]]");
    folder.check(0, "check coin.model --data coin.json", &["valid"]);
    folder.check(1, "check absent.model", &["cannot read the model `absent.model`"]);
    folder.check(1, "check typo.model", &["typo.model:2:9", "sigm ~ normal(0, 1);"]);
    folder.check(1, "check coin.model --data broken.json", &["broken.json", "line 2, column 2"]);
    folder.check(1, "sample coin.model", &["flips"]);
    folder.check(1, "sample nowhere.model", &["100 random starting points", "nowhere.model:2"]);
    folder.check(1, "sample improper.model --seed 1", &["improper", "`x` ran away", "improper.model:1"]);
    folder.check(1, &format!("{COIN} --variables chanc"), &["`chanc`", "lp__, chance"]);
    folder.check(1, "log-density coin.model -d coin.json --at points.json", &["point 2 has length 2"]);
    folder.check(1, "summary .", &["is not a fit"]);
    assert!(!folder.path("coin-fit").exists() && !folder.path("nowhere-fit").exists());
}

#[test]
fn errors_are_safe_and_short_on_a_terminal() {
    let folder = Folder::new()
        .with("escape.model", "model { /* \x1b[2J \u{9b} \u{202e} */ x; }")
        .with("long.model", &format!("model {{{}x = 1; }}", " ".repeat(100_000)));
    for (status, call) in
        [(1, "check escape.model"), (1, "check \x1b[2J"), (2, "\x07\u{9b}2J"), (1, "check long.model")]
    {
        let text = folder.run(status, call);
        assert!(text.len() < 2000 && !text.contains(['\x07', '\x1b', '\u{9b}', '\u{202e}']), "{text:?}");
    }
}

#[test]
fn the_verdict_says_what_went_wrong() {
    let funnel = "parameters { vector[9] x;\n real y; }
        model { y ~ normal(0, 3); target += -0.5 * dot_self(x) * exp(-y) - 4.5 * y; }";
    let folder = Folder::new().with("funnel.model", funnel);
    let phrases = [
        "Verdict: warning",
        "where y (funnel.model:2) is low",
        "--target-accept",
        "R-hat",
        "ESS",
        "E-BFMI",
        "tree depth",
    ];
    folder.check(
        0,
        "sample funnel.model --seed 1 --max-depth 4 --target-accept 0.6 --no-split-steps --no-centring --thin 1",
        &phrases,
    );
    assert!(folder.read("funnel-fit/run.json").contains(r#""verdict": "warning""#));
    folder.check(0, &format!("{COIN} --chains 1 --draws 1 --warmup 0"), &["several chains", "too few draws"]);
}

#[test]
fn chains_in_different_modes_are_reported_as_that() {
    let model =
        "parameters { real x; } model { target += log_mix(0.5, normal_lpdf(x | -9, 1), normal_lpdf(x | 9, 1)); }";
    let folder = Folder::new().with("two.model", model);
    folder.check(0, "sample two.model --seed 1", &["different modes: x (two.model:1) is near -"]);
    folder.check(0, "summary two-fit", &["different modes: x (two.model:1) is near -"]);
}

#[test]
fn a_restart_is_reported() {
    let model = "parameters { real x; }
        model { target += log_sum_exp(normal_lpdf(x | -20, 1) - 40, normal_lpdf(x | 20, 1)); }";
    let folder = Folder::new().with("trap.model", model).with("a.json", r#"{"x": 20}"#).with("b.json", r#"{"x": -20}"#);
    let call = "sample trap.model --seed 1 --init a.json --init a.json --init b.json";
    folder.check(0, call, &["Verdict: ok", "restarted", "chain 3 at iteration"]);
    folder.check(0, &format!("{call} --no-restarts"), &["Verdict: warning", "in chain 3;"]);
}

#[test]
fn sampling_goes_on_until_the_ess_is_reached() {
    let folder = Folder::new();
    folder.run(0, &format!("{COIN} --seed 1 --draws 100 --until-ess 3000 -o long"));
    let summary = folder.json("summary long --json");
    assert!(["ess_bulk", "ess_tail"].iter().all(|key| summary["variables"]["chance"][key].as_f64() >= Some(3000.0)));
    folder.run(0, &format!("{COIN} --seed 1 --draws {} -o same", summary["draws"]));
    assert_eq!(folder.read("long/chain-2.csv"), folder.read("same/chain-2.csv"));
    folder.check(0, &format!("{COIN} --draws 2 --until-ess 100000"), &["200 draws", "short of --until-ess"]);
}

#[test]
fn the_controls_are_obeyed_and_recorded() {
    let folder = Folder::new();
    for (metric, rank) in [("diagonal", 0), ("dense", 10)] {
        let flags = format!("--seed 1 --warmup 123 --thin 3 --metric {metric} --no-start-search -o {metric}");
        let call = format!("sample eight_schools.model -d eight_schools.json {flags}");
        folder.check(0, &call, &["3 transitions apart, after 123 of warmup"]);
        let run: Value = serde_json::from_str(&folder.read(&format!("{metric}/run.json"))).unwrap();
        assert_eq!((&run["tuning"]["metric"], &run["tuning"]["rank"]), (&json!(metric), &json!(rank)));
        assert_eq!(run["settings"]["options"][3], "--no-start-search");
    }
}

#[test]
fn wrong_initial_values_are_named() {
    let folder = Folder::new()
        .with("outside.json", r#"{"chance": 1.5}"#)
        .with("long.json", r#"{"chance": [0.1, 0.2]}"#)
        .with("typo.json", r#"{"chanse": 0.5}"#);
    folder.check(1, &format!("{COIN} --init outside.json"), &["`chance` breaks its constraint", "1.5", "coin.model:"]);
    folder.check(1, &format!("{COIN} --init long.json"), &["`chance` has size [2]"]);
    folder.check(1, &format!("{COIN} --init typo.json"), &["`chanse`", "the parameters are chance"]);
    folder.check(1, &format!("{COIN} --init absent.json"), &["cannot read `absent.json`"]);
}

#[test]
fn tuples_and_complex_numbers_are_read_started_and_summarised() {
    let model = "data { tuple(int, complex) d; } parameters { array[1] tuple(real, complex) t; }
        model { t[1].1 ~ std_normal(); target += -norm(t[1].2 - d.2); } generated quantities { complex z = d.2; }";
    let folder = Folder::new()
        .with("parts.model", model)
        .with("parts.json", r#"{"d": {"1": 1, "2": [3, -4]}}"#)
        .with("start.json", r#"{"t": [{"1": 0, "2": [3, -4]}]}"#);
    let call = "sample parts.model --data parts.json --init start.json --seed 1 --variables t[1].2,z";
    folder.check(0, call, &["t[1].2.real", "z.imag -4 0"]);
}

#[test]
fn a_model_without_parameters_simulates() {
    let folder = Folder::new()
        .with("die.model", "generated quantities { int sides = 6; int heads = bernoulli_rng(0.25); }")
        .with("bounded.model", "generated quantities { real<lower=0> x = normal_rng(0, 1); }");
    folder.check(0, "sample die.model --seed 1", &["Verdict: ok", "sides 6 0 0 6 6 - - -"]);
    assert_near(&folder.json("summary die-fit --json")["variables"]["heads"]["mean"], 0.25, 0.025);
    folder.check(0, "sample bounded.model --seed 1", &["Verdict: warning", "generated quantities were rejected"]);
}

#[test]
fn a_wide_fit_is_abridged_to_a_screen_that_shows_its_worst() {
    let model = "parameters { vector[500] x; } model { x[1:499] ~ std_normal(); x[500] ~ normal(x[499], 0.01); }
        generated quantities { real last = 1; }";
    let folder = Folder::new().with("wide.model", model);
    let text = folder.run(
        0,
        "sample wide.model --seed 1 --warmup 100 --draws 100 --thin 1 --max-depth 4 --metric diagonal --no-centring",
    );
    assert!(text.lines().count() < 60 && text.lines().all(|line| line.len() <= 80), "{text}");
    assert!(text.contains("\nx[500] ") && text.contains("\nlast "), "{text}");
    assert!(folder.run(0, "summary wide-fit --all").lines().count() > 500);
    assert_eq!(folder.run(0, "summary wide-fit --variables x[7],x.70").matches("\nx[7").count(), 2);

    let mut child = folder.command("summary wide-fit --json").stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success(), "a closed pipe is no failure");
}

#[test]
fn the_log_density_has_every_constant_and_the_jacobian() {
    let folder = Folder::new().with("points.json", "[[0]]");
    let answer = folder.json("log-density coin.model -d coin.json --at points.json --values --repeat 3");
    let point = &answer["points"][0];
    assert_near(&point["log_density"], (120.0f64 / 4096.0).ln(), 1e-12);
    assert_near(&point["gradient"][0], 2.0, 1e-12);
    assert_eq!(point["values"], json!({"chance": 0.5}));
    assert!(answer["compile_seconds"].is_f64() && answer["seconds_per_gradient"].is_f64());
}

#[test]
fn every_stage_prints() {
    let folder = Folder::new();
    for stage in ppl_model::Stage::ALL {
        let listing = folder.run(0, &format!("compile coin.model -d coin.json --emit {}", stage.name()));
        assert!(listing.lines().count() > 1, "{}", stage.name());
    }
}
