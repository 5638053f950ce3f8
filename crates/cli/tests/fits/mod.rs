//! Fits as files: interrupted, resumed, merged, in either format, and from CmdStan.

mod executables;

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::Instant;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::{COIN, Folder, assert_near};

/// A hierarchy to recentre, a correlation for the metric, and random draws outside the model block.
const MODEL: &str = "
    transformed data { vector[6] y = to_vector(normal_rng(rep_vector(0, 6), 2)); }
    parameters { real mu; real<lower=0> tau; vector[6] theta; vector[2] pair; }
    model { mu ~ normal(0, 5); tau ~ normal(0, 2); theta ~ normal(mu, tau); y ~ normal(theta, 1.5);
            pair[1] ~ std_normal(); pair[2] ~ normal(pair[1], 0.05); }
    generated quantities { real y_new = normal_rng(mu, tau); real twice = 2 * mu; }";
const SAMPLE: &str = "sample m.model --seed 3 --chains 2";

impl Folder {
    fn with_model() -> Self {
        Self::new().with("m.model", MODEL)
    }

    fn run_of(&self, fit: &str) -> Value {
        serde_json::from_str(&self.read(&format!("{fit}/run.json"))).unwrap()
    }

    /// A chain's header and draws.
    fn rows(&self, file: &str) -> Vec<String> {
        self.read(file).lines().filter(|line| !line.starts_with('#')).map(String::from).collect()
    }

    #[track_caller]
    fn assert_same_fit(&self, fit: &str, other: &str, extension: &str) {
        for file in [1, 2].map(|chain| format!("chain-{chain}.{extension}")) {
            let [ours, theirs] = [fit, other].map(|fit| fs::read(self.path(fit).join(&file)).unwrap());
            assert!(ours == theirs, "{file} differs between {fit} and {other}");
        }
        for field in ["gradient_evaluations", "divergences", "tuning", "reasons"] {
            assert_eq!(self.run_of(fit)[field], self.run_of(other)[field], "{field} of {fit}");
        }
    }

    /// Runs with no file allowed past `blocks` of 512 bytes, and gives standard error.
    fn run_out_of_room(&self, blocks: u32, call: &str) -> String {
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {call}");
        let mut shell = Command::new("sh");
        let output =
            shell.args(["-c", &script, env!("CARGO_BIN_EXE_ppl")]).current_dir(self.path(".")).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{call}");
        String::from_utf8(output.stderr).unwrap()
    }
}

#[test]
fn a_run_killed_at_any_moment_resumes_to_the_same_draws() {
    let folder = Folder::with_model().with("start.json", r#"{"tau": 1}"#);
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let kinds = [
        ("--draws 600", "csv"),
        ("--draws 200 --warmup 600 --init start.json", "csv"),
        ("--draws 100 --until-ess 500", "csv"),
        ("--draws 300 --format parquet --save y_new", "parquet"),
        ("--draws 400 --force", "csv"),
    ];
    for (kind, (options, extension)) in kinds.into_iter().enumerate() {
        let call = |fit: &str| format!("{SAMPLE} {options} --checkpoint-every 0 -o {fit}");
        let (whole, began) = (format!("whole-{kind}"), Instant::now());
        folder.run(0, &call(&whole));
        let length = began.elapsed();
        for fit in (0..10).map(|number| format!("killed-{kind}-{number}")) {
            if options.contains("--force") {
                folder.run(0, &format!("{COIN} --draws 5 -o {fit}"));
            }
            let has_begun = || {
                let is_own =
                    |name| fs::read_to_string(folder.path(&fit).join(name)).is_ok_and(|run| run.contains("m.model"));
                is_own("run.json") || is_own(".new/run.json")
            };
            let next_call = || if has_begun() { format!("resume {fit} --checkpoint-every 0") } else { call(&fit) };
            // The second kill may meet the resumed run.
            for share in [1.0, 0.5] {
                let mut child = folder.command(&next_call()).stdout(Stdio::null()).spawn().unwrap();
                std::thread::sleep(length.mul_f64(share * rng.random::<f64>()));
                child.kill().unwrap();
                child.wait().unwrap();
            }
            folder.run(0, &next_call());
            folder.assert_same_fit(&fit, &whole, extension);
        }
    }
}

#[test]
fn a_full_disk_leaves_a_fit_that_is_readable_and_resumes() {
    let folder = Folder::with_model();
    folder.run(0, &format!("{SAMPLE} -o whole"));
    for (fit, seconds) in [("unsaved", 1000), ("saved", 0)] {
        let error = folder.run_out_of_room(200, &format!("{SAMPLE} --checkpoint-every {seconds} -o {fit}"));
        assert!(error.contains("cannot write") && error.contains(&format!("`ppl resume {fit}`")), "{error}");
        assert_eq!(folder.path(fit).join("checkpoint.bin").exists(), seconds == 0);
        folder.check(0, &format!("summary {fit}"), &["Unfinished:", "of its 2000 draws", "Verdict: warning"]);
        assert_eq!(folder.json(&format!("summary {fit} --json"))["finished"], false);
        folder.check(1, &format!("merge {fit} -o merged"), &["is unfinished"]);
        folder.run_out_of_room(300, &format!("resume {fit}"));
        folder.run(0, &format!("resume {fit} --threads 1"));
        folder.assert_same_fit(fit, "whole", "csv");
    }

    // The checkpoint does not fit, so warmup stops.
    folder.run_out_of_room(2, &format!("{SAMPLE} --checkpoint-every 0 -o early"));
    folder.check(1, "summary early", &["has no draws yet", "`ppl resume early`"]);
    folder.run(0, "resume early");
    folder.assert_same_fit("early", "whole", "csv");
}

#[test]
fn an_interrupted_replacement_spares_the_old_fit_and_resumes() {
    let folder = Folder::with_model();
    folder.run(0, &format!("{SAMPLE} -o whole"));
    let old = folder.run(0, &format!("{COIN} -o fit"));
    folder.run_out_of_room(200, &format!("{SAMPLE} -o fit --force"));
    assert!(old.ends_with(&folder.run(0, "summary fit")));
    folder.run(0, "resume fit");
    folder.assert_same_fit("fit", "whole", "csv");
    assert!(["chain-3.csv", "data.json", ".new"].iter().all(|name| !folder.path("fit").join(name).exists()));

    // As if the run had been killed with one of its files moved up.
    folder.run(0, &format!("{COIN} -o swapped"));
    fs::rename(folder.path("fit"), folder.path("swapped/.new")).unwrap();
    fs::rename(folder.path("swapped/.new/chain-1.csv"), folder.path("swapped/chain-1.csv")).unwrap();
    folder.check(1, "summary swapped", &["unfinished"]);
    folder.check(0, "resume swapped", &["already finished"]);
    folder.assert_same_fit("swapped", "whole", "csv");
}

#[test]
fn added_draws_are_those_of_a_longer_run() {
    let folder = Folder::with_model();
    for (number, (options, extension)) in [
        ("", "csv"),
        ("--format parquet", "parquet"),
        ("--no-centring --metric dense --thin 2", "csv"),
        ("--warmup 5", "csv"),
    ]
    .into_iter()
    .enumerate()
    {
        let [short, long] = ["short", "long"].map(|name| format!("{name}-{number}"));
        folder.run(0, &format!("{SAMPLE} {options} --draws 90 -o {short}"));
        let printed = folder.run(0, &format!("{SAMPLE} {options} --draws 150 -o {long}"));
        assert!(folder.run(0, &format!("resume {short} --draws 150")).ends_with(printed.split_once('\n').unwrap().1));
        folder.assert_same_fit(&short, &long, extension);
    }
    folder.check(1, "resume short-0 --draws 100", &["150 draws per chain"]);
    folder.run(0, "resume short-0 --until-ess 800");
    assert!(folder.json("summary short-0 --json")["variables"]["tau"]["ess_bulk"].as_f64() >= Some(800.0));
}

#[test]
fn a_fit_that_cannot_go_on_is_left_as_it_is() {
    for (file, from, to, message) in [
        ("data.json", "7", "2", "its data has changed"),
        ("run.json", env!("CARGO_PKG_VERSION"), "0.0.0", "ppl 0.0.0 began it"),
        ("checkpoint.bin", "", "x", "checkpoint.bin` is damaged"),
    ] {
        let folder = Folder::new();
        folder.run(0, &format!("{COIN} --draws 50 -o fit"));
        let (summary, path) = (folder.run(0, "summary fit"), folder.path("fit").join(file));
        fs::write(&path, String::from_utf8_lossy(&fs::read(&path).unwrap()).replacen(from, to, 1)).unwrap();
        folder.check(1, "resume fit --draws 60", &[message]);
        assert_eq!(folder.run(0, "summary fit"), summary);
    }
}

#[test]
fn two_runs_cannot_write_one_folder() {
    let folder = Folder::new();
    folder.run(0, &format!("{COIN} --draws 10 -o fit"));
    let lock = File::open(folder.path("fit/.lock")).unwrap();
    lock.lock().unwrap();
    for call in ["resume fit --draws 20", &format!("{COIN} -o fit --force"), "merge fit -o fit --force"] {
        folder.check(1, call, &["another run is writing"]);
    }
    folder.check(0, "summary fit", &["of 10 draws"]);
    lock.unlock().unwrap();
    folder.check(0, "resume fit --draws 20", &["of 20 draws"]);
}

#[test]
fn saving_less_or_as_parquet_changes_no_draw() {
    let folder = Folder::with_model();
    let variables = |options: &str| {
        folder.run(0, &format!("{SAMPLE} --draws 200 {options} -o fit --force"));
        folder.json("summary fit --json")["variables"].as_object().unwrap().clone()
    };
    let mut all = variables("");
    assert_eq!(variables("--format parquet"), all);
    assert!(folder.path("fit/chain-2.parquet").exists() && !folder.path("fit/chain-1.csv").exists());
    all.remove("y_new").unwrap();
    assert_eq!(variables("--save twice,mu"), all);
    all.remove("twice").unwrap();
    assert_eq!(variables("--save="), all);
    assert!(!folder.path("fit/chain-2.parquet").exists());
    folder.check(1, &format!("{SAMPLE} --save y_now"), &["`y_now`", "y_new, twice"]);
}

#[test]
fn chains_run_apart_are_merged() {
    let folder = Folder::new().with("other.json", r#"{"flips": 10, "heads": 6}"#);
    for (id, options) in [(1, ""), (2, "--format parquet"), (3, "--chains 2")] {
        folder.run(0, &format!("{COIN} --seed 5 --chain-id {id} {options} -o part-{id}"));
    }
    folder.check(0, "merge part-3 part-1 part-2 -o fit", &["4 chains of 1000 draws", "Verdict: ok"]);
    assert_eq!(folder.rows("fit/chain-4.csv"), folder.rows("part-3/chain-2.csv"));
    assert_ne!(folder.rows("fit/chain-1.csv"), folder.rows("fit/chain-2.csv"));
    assert_near(&folder.json("summary fit --json")["variables"]["chance"]["mean"], 8.0 / 12.0, 0.015);
    assert_eq!(folder.run_of("fit")["settings"]["chain_ids"], json!([1, 2, 3, 4]));
    folder.check(1, "resume fit --draws 2000", &["was merged"]);
    folder.check(2, &format!("{COIN} --chain-id 2"), &["--seed"]);

    for (call, difference) in [
        ("coin.model -d coin.json --seed 5 --chain-id 4", "both have chain 4"),
        ("coin.model -d coin.json --seed 6 --chain-id 5", "seeds are 5 and 6"),
        ("coin.model -d other.json --seed 5 --chain-id 5", "their data differ"),
        ("regression.model -d regression.json --seed 5 --chain-id 5", "their models differ"),
        ("coin.model -d coin.json --seed 5 --chain-id 5 --draws 9", "have 1000 and 9 draws"),
    ] {
        folder.run(0, &format!("sample {call} -o odd --force"));
        folder.check(1, "merge fit odd -o fit --force", &[difference]);
    }
    folder.run(0, "resume odd --draws 1000");
    folder.check(0, "merge fit odd -o fit --force", &["5 chains of 1000 draws"]);
}

#[test]
fn cmdstans_files_are_summarised_without_their_warmup() {
    let chain = |draws: &[f64]| {
        let row = |x: &f64| format!("-1,0.9,0.5,3,7,{},2,{x},nan\r\n", u8::from(*x == 8.0));
        "# method = sample (Default)\n#   sample\n#     num_samples = 8\n#     num_warmup = 3\n#     save_warmup = true\n\
         #     thin = 2\n#             max_depth = 3\n\
         lp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__,x.1,y\n"
            .to_owned()
            + &[99.0, 99.0].iter().map(row).collect::<String>()
            + "# Adaptation terminated\n# Step size = 0.5\n"
            + &draws.iter().map(row).collect::<String>()
            + "# \n#  Elapsed Time: 0.1 seconds (Warm-up)\n"
    };
    let folder = Folder::new()
        .with("a.csv", &chain(&[1.0, 2.0, 3.0, 4.0]))
        .with("b.csv", &chain(&[5.0, 6.0, 7.0, 8.0]))
        .with("cut.csv", &(chain(&[5.0, 6.0, 7.0]) + "-1,0."))
        .with("vi.csv", "# method = variational\nlp__,log_p__,log_g__,x\n0,0,0,99\n0,-1,-1,1\n0,-1,-1,2\n")
        .with("table.csv", "x,y\n1,2\n");
    let summary = folder.json("summary a.csv b.csv --json");
    let figures = ["chains", "draws", "divergences", "max_depth_hits", "finished"].map(|key| summary[key].clone());
    assert_eq!(json!([figures, summary["variables"]["x.1"]["mean"]]), json!([[2, 4, 1, 8, true], 4.5]));
    folder.check(0, "summary a.csv cut.csv", &["Unfinished: 2 chains of 3 draws", "7 of its 8 draws"]);
    assert_eq!(folder.json("summary vi.csv --json")["variables"]["x"]["mean"], 1.5);
    folder.check(1, "summary a.csv vi.csv", &["their columns differ"]);
    folder.check(1, "summary table.csv", &["is not Stan CSV"]);
}

#[test]
fn labels_stay_text_in_csv() {
    let model = "data { int N; int J; array[N] int<lower=1, upper=J> g; vector[N] y; }
        parameters { vector[J] a; } model { y ~ normal(a[g], 1); }";
    let folder = Folder::new().with("g.model", model).with("g.csv", "g,y\n=1+1,1\n\"b\"\",@x\",2\n");
    folder.run(0, "sample g.model -d g.csv --draws 10 -o fit");
    folder.run(0, "resume fit --draws 20");
    let table = folder.run(0, "summary fit --csv");
    assert!(table.contains("\n\"a[=1+1]\",") && table.contains("\n\"a[b\"\",@x]\","), "{table}");
    assert!(folder.rows("fit/chain-1.csv")[0].ends_with("energy__,a.1,a.2"));
}

/// These files must stay readable for as long as the format's version is 1.
#[test]
fn stored_fits_of_version_1_are_read() {
    let folder = Folder::new();
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fits/version-1");
    let output = folder.command("merge csv parquet -o").arg(folder.path("fit")).current_dir(stored).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let summary = folder.json("summary fit --json --variables a[south]");
    // The means of the two files, as pandas gives them.
    assert_near(&summary["variables"]["a.2"]["mean"], (2.2097817844401897 + 1.8126956205579279) / 2.0, 1e-14);
    assert_eq!(json!([summary["chains"], summary["draws"], summary["labels"]]), json!([2, 5, {"a.2": "a[south]"}]));
}

#[test]
fn shells_complete_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        Folder::new().check(0, &format!("completions {shell}"), &["resume", "chain-id"]);
    }
}
