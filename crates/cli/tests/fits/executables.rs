//! The executables of `ppl build`, called by hand. `tests/clients` drives them through CmdStanPy.

use std::fs;
use std::process::Command;

use crate::Folder;

impl Folder {
    /// Standard output if `status` is 0, and otherwise standard error.
    #[track_caller]
    fn execute(&self, status: i32, call: &str) -> String {
        // A shell reads the script. Running it directly could meet another test's child that still has it open.
        let mut shell = Command::new("sh");
        let output =
            shell.args(call.split(' ')).current_dir(self.path(".")).env_remove("STAN_NUM_THREADS").output().unwrap();
        let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{call}\n{error}");
        if status == 0 { out } else { error }
    }
}

#[test]
fn an_executable_carries_its_model_and_replaces_only_its_own_kind() {
    let folder = Folder::new()
        .with("main.stan", "parameters { real x; }\nmodel {\n#include prior.stan\n} // '\"$(exit 9)\n")
        .with("prior.stan", "x ~ normal(5, 1);")
        .with("main", "mine")
        .with("bare", "model {}");
    folder.check(1, "build main.stan", &["`main` exists", "--force"]);
    folder.check(1, "build bare --force", &["is the model's source"]);
    folder.run(0, "build main.stan --force");
    folder.run(0, "build main.stan");
    ["main.stan", "prior.stan"].iter().for_each(|name| fs::remove_file(folder.path(name)).unwrap());
    assert!(folder.execute(0, "main info").contains("stan_version_minor = 39\n"));
    let console = folder.execute(0, "main sample num_chains=2 num_warmup=100 id=3 random seed=1 output file=out.csv");
    assert!(console.contains("Chain [4] Iteration: 1100 / 1100 [100%]  (Sampling)"), "{console}");
    crate::assert_near(&folder.json("summary out_3.csv out_4.csv --json")["variables"]["x"]["mean"], 5.0, 0.15);
}

#[test]
fn an_argument_that_cannot_be_honoured_is_an_error() {
    let folder = Folder::new().with("metric.json", r#"{"inv_metric": [-1]}"#).with("none.json", "{}");
    folder.run(0, "build coin.model");
    for (words, message) in [
        ("id=2", "a method must be given"),
        ("sample num_sample=5", "`num_sample` is either mistyped or misplaced"),
        ("sample delta=0.9", "`delta` is either mistyped or misplaced"),
        ("sample optimize", "`method` is given twice"),
        ("sample num_samples=-1", "`num_samples` must be from 0"),
        ("sample num_warmup=1.5", "must be a whole number"),
        ("sample adapt delta=1", "`delta` must be between 0 and 1"),
        ("sample adapt window=9", "cannot honour `window`"),
        ("sample algorithm=hmc engine=static", "cannot honour `engine=static`"),
        ("sample algorithm=hmc metric=full", "one of unit_e, diag_e, dense_e"),
        ("sample algorithm=hmc metric_file=metric.json", "not a positive diagonal"),
        ("sample num_chains=3 output file=a.csv,b.csv", "names 2 files for 3 chains"),
        ("sample output file=absent/a.csv", "cannot write `absent/a.csv`"),
        ("sample init=-1", "a radius of 0 or more"),
        ("sample num_threads=0", "`num_threads`"),
        ("log_prob constrained_params=none.json", "gives no value for `chance`"),
        ("generate_quantities", "`fitted_params` must name a file"),
    ] {
        let error = folder.execute(1, &format!("coin data file=coin.json {words}"));
        assert!(error.starts_with("Error: ") && error.contains(message), "{words}: {error}");
    }
}

#[test]
fn log_prob_takes_unconstrained_points_and_draws() {
    let folder = Folder::new().with("points.json", r#"{"params_r": [[0], [1.0986122886681098]]}"#);
    let folder = folder.with("draws.csv", "lp__,chance\n0,0.5\n0,0.75\n");
    folder.run(0, "build coin.model");
    for points in ["unconstrained_params=points.json", "constrained_params=draws.csv"] {
        folder.execute(0, &format!("coin log_prob {points} data file=coin.json output sig_figs=5"));
        // log(120 p^8 (1 - p)^4), and its slope in the logit, 8 - 12 p.
        let rows = folder.rows("output.csv");
        assert_eq!([&rows[0], &rows[1][..9], &rows[2][..10]], ["lp__,g_chance", "-3.5303,2", "-3.0591,-1"]);
    }
}

#[test]
fn generated_quantities_see_every_kind_of_parameter_as_it_was_saved() {
    let model = "parameters { array[2] tuple(real<lower=0>, simplex[3]) t; complex z; array[2] cov_matrix[2] S; matrix[2, 3] M; }
        generated quantities { array[2] tuple(real, vector[3]) t2 = t; complex z2 = z; array[2] matrix[2, 2] S2 = S;
                               matrix[2, 3] M2 = M; }";
    let folder = Folder::new().with("kinds.stan", model);
    folder.run(0, "build kinds.stan");
    folder.execute(0, "kinds sample algorithm=fixed_param num_samples=2 output file=draws.csv");
    folder.execute(0, "kinds generate_quantities fitted_params=draws.csv");
    let [draws, quantities] = ["draws.csv", "output.csv"].map(|file| folder.rows(file));
    assert_eq!(draws[2], format!("0,0,{0},{0}", quantities[2]));
    folder.execute(0, "kinds log_prob constrained_params=draws.csv");
    assert!(folder.execute(1, "kinds generate_quantities fitted_params=output.csv").contains("cannot be the output"));
}
