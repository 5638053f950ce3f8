//! Writing fits, replacing them and reading them back.

use std::fs;
use std::path::{Path, PathBuf};

use ppl_io::{
    Destination, Fit, FitError, Inputs, Method, NewFit, Outcome, RunSettings, SAMPLER_COLUMNS, Timings, Verdict,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

const WIDTH: usize = 20;

/// Writes `rows` as every chain.
fn start(destination: Destination, chains: usize, rows: &[[f64; WIDTH]]) -> Result<NewFit, FitError> {
    let inputs = Inputs {
        sources: vec![(Path::new("work/a.model"), "model"), (Path::new("work/../shared/b.model"), "included")],
        data: &ppl_io::Data::from_json(r#"{"N": 1}"#).unwrap(),
        starts: &[],
    };
    let draws = rows.len();
    let settings = RunSettings::new(Method::Nuts(Default::default()), chains, draws, Vec::new());
    let fit = NewFit::create(destination, &inputs, 1, settings)?;
    let columns: Vec<_> =
        SAMPLER_COLUMNS.map(String::from).into_iter().chain((1..14).map(|i| format!("x.{i}"))).collect();
    for index in 0..chains {
        let mut chain = fit.chain(index, &columns)?;
        rows.iter().try_for_each(|row| chain.write_row(row))?;
        chain.flush()?;
    }
    Ok(fit)
}

fn write(destination: Destination, chains: usize, rows: &[[f64; WIDTH]]) -> Result<PathBuf, FitError> {
    start(destination, chains, rows)?.finish(Outcome {
        timings: Timings::default(),
        gradient_evaluations: 0,
        divergences: Some(0),
        rejected_outputs: 0,
        verdict: Verdict::Ok,
        reasons: Vec::new(),
    })
}

fn into(path: &Path, replace: bool) -> Destination<'_> {
    Destination::Folder { path, replace }
}

fn first_value(folder: &Path) -> Result<f64, FitError> {
    Ok(Fit::open(folder)?.blocks(0).collect::<Result<Vec<_>, _>>()?[0].chains[0][0])
}

fn listing(folder: &Path) -> String {
    let mut names: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    names.join(" ".as_ref()).into_string().unwrap()
}

#[test]
fn draws_read_back_exactly_in_blocks_of_any_size() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let special = [0.0, -0.0, 1.0, -7.0, 2147483648.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 5e-324];
    let mut rows = vec![[0.0; WIDTH]];
    for previous in 0..1500 {
        rows.push(rows[previous].map(|above| match rng.random_range(0..3) {
            0 => above,
            1 => special[rng.random_range(0..special.len())],
            _ => f64::from_bits(rng.random()),
        }));
    }
    let scratch = tempfile::tempdir().unwrap();
    let folder = write(into(scratch.path(), false), 2, &rows).unwrap();
    for budget in [0, 250_000, usize::MAX] {
        let mut next = 0;
        for block in Fit::open(&folder).unwrap().blocks(budget).map(Result::unwrap) {
            let expected: Vec<_> = rows.iter().flat_map(|row| &row[next..block.columns.end]).collect();
            assert_eq!(format!("{:?}", block.chains[1]), format!("{expected:?}"));
            next = block.columns.end;
        }
        assert_eq!(next, WIDTH);
    }
    assert_eq!(
        fs::read_to_string(folder.join("chain-1.csv"))
            .unwrap()
            .lines()
            .filter(|line| !line.starts_with('#'))
            .nth(1)
            .unwrap(),
        ["0"; WIDTH].join(",")
    );
    assert_eq!(fs::read_to_string(folder.join("model/shared/b.model")).unwrap(), "included");
}

#[test]
fn a_fit_gives_way_only_to_a_finished_and_forced_one() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    write(into(folder, false), 2, &[[1.0; WIDTH]]).unwrap();
    fs::write(folder.join("notes.txt"), "mine").unwrap();
    assert!(matches!(write(into(folder, false), 1, &[[2.0; WIDTH]]), Err(FitError::Exists(_))));
    drop(start(into(folder, true), 1, &[[3.0; WIDTH]]).unwrap());
    assert_eq!(first_value(folder).unwrap(), 1.0);
    write(into(folder, true), 1, &[[4.0; WIDTH]]).unwrap();
    assert_eq!(first_value(folder).unwrap(), 4.0);
    assert_eq!(listing(folder), ".lock chain-1.csv chain-1_config.json data.json model notes.txt run.json");
}

#[test]
fn only_a_fit_is_replaced() {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("run.json");
    fs::write(&file, "{\"mine\": 1}").unwrap();
    for path in [scratch.path(), &file] {
        assert!(matches!(write(into(path, true), 1, &[[1.0; WIDTH]]), Err(FitError::Occupied(_))));
    }
    assert_eq!(listing(scratch.path()), "run.json");
}

#[test]
fn replacing_removes_nothing_outside_the_fit() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = write(into(&scratch.path().join("fit"), false), 1, &[[1.0; WIDTH]]).unwrap();
    fs::write(scratch.path().join("mine"), "").unwrap();
    let run = fs::read_to_string(folder.join("run.json")).unwrap();
    fs::write(folder.join("run.json"), run.replace("data.json", "../mine")).unwrap();
    let error = write(into(&folder, true), 1, &[[1.0; WIDTH]]).unwrap_err();
    assert!(error.to_string().contains("`../mine`, which is outside the fit"), "{error}");
    assert_eq!(listing(scratch.path()), "fit mine");
}

#[test]
fn free_names_count_up_and_a_failed_run_leaves_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    let name = scratch.path().join("a-fit");
    write(Destination::FreeName(&name), 1, &[[1.0; WIDTH]]).unwrap();
    let running = start(Destination::FreeName(&name), 1, &[[1.0; WIDTH]]).unwrap();
    assert!(matches!(first_value(&scratch.path().join("a-fit-2")), Err(FitError::Unfinished(_))));
    drop(running);
    assert_eq!(listing(scratch.path()), "a-fit");
}

#[test]
fn damage_is_named() {
    for (file, from, to, message) in [
        ("chain-2.csv", "8,8\n# \n# The timings are in run.json.\n", "8,8", "line 45 is cut short"),
        ("chain-2.csv", "8,8\n", "8\n", "line 45 has 19 values for 20 columns"),
        ("chain-2.csv", "8,8\n", "8,8,8\n", "line 45 has 21 values for 20 columns"),
        ("chain-1.csv", "8,8\n", "8,8x\n", "line 45 has no number for `x.13`"),
        ("chain-1.csv", "\n8", "\n#", "it has 1 draws, but `run.json` says 2"),
        ("chain-2.csv", "x.1,", "y,", "its columns differ"),
        ("chain-1.csv", "lp__", "", "its header does not start with lp__"),
        ("run.json", "\"format_version\": 1", "\"format_version\": 2", "has format version 2"),
        ("run.json", "\"chains\": 2", "\"chains\": 99999999999", "chain-3.csv"),
        ("run.json", "\"draws\": 2", "\"draws\": 0", "it lists no draws"),
        ("run.json", "\"ok\"", "\"fine\"", "unknown variant `fine`"),
    ] {
        let scratch = tempfile::tempdir().unwrap();
        let path = write(into(scratch.path(), false), 2, &[[7.0; WIDTH], [8.0; WIDTH]]).unwrap().join(file);
        fs::write(&path, fs::read_to_string(&path).unwrap().replace(from, to)).unwrap();
        let error = first_value(scratch.path()).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
