//! Files bound to declarations.

mod labels;
mod spreadsheets;
mod tables;

use std::path::MAIN_SEPARATOR;

use ppl_bind::{Levels, Request};
use ppl_io::{Data, Decimal, split_list};

const RADON: &str = "
    data {
      int N; int J; array[N] int<lower=1, upper=J> county; vector[N] floor; vector[N] radon;
      array[N] int<lower=0, upper=1> treated;
    }
    parameters { vector[J] alpha; }
    model { radon ~ normal(alpha[county], 1); }";

const RADON_DATA: &str =
    "J=3 N=5 county=[2,1,3,1,2] floor=[0,1,0,1,0] radon=[1.25,-0.5,1234.5,2.125,3] treated=[1,0,1,0,1]";

/// `options` are as on the command line. An error is its message, then its help.
fn bind(model: &str, files: &[(&str, impl AsRef<[u8]>)], options: &[&str]) -> Result<Data, String> {
    let mut request = Request::default();
    for option in options {
        let (flag, argument) = option.split_once(' ').unwrap();
        let (name, value) = argument.split_once('=').unwrap_or((argument, "..."));
        let mut list = split_list(value);
        match flag {
            "--set" => request.values.push((name.into(), value.into())),
            "--columns" => request.columns.push((name.into(), list)),
            "--levels" => {
                let is_open = list.pop_if(|last| last == "...").is_some();
                request.levels.push(Levels { name: name.into(), listed: list, is_open });
            }
            _ => request.decimal = Some(if name == "comma" { Decimal::Comma } else { Decimal::Point }),
        }
    }
    bind_request(model, files, request)
}

fn bind_request(model: &str, files: &[(&str, impl AsRef<[u8]>)], mut request: Request) -> Result<Data, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        request.files.push(folder.path().join(name));
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    let program = ppl_check::check("test.model".as_ref(), model.into()).1.unwrap();
    ppl_bind::bind(&program, &request).map_err(|error| {
        let text = format!("{} | {}", error.message, error.help.unwrap_or_default());
        text.replace(&format!("{}{MAIN_SEPARATOR}", folder.path().display()), "")
    })
}

/// Such as `N=2 y=[0,1]`.
fn show(data: &Data) -> String {
    let mut json = Vec::new();
    data.write_json(&mut json).unwrap();
    let json = String::from_utf8(json).unwrap().replace("\": ", "=").replace(['"', '{', '}'], "");
    json.split_whitespace().map(|line| line.trim_end_matches(',')).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn check(model: &str, files: &[(&str, &str)], options: &[&str], expected: &str) -> Data {
    let data = bind(model, files, options).unwrap();
    assert_eq!(show(&data), expected);
    data
}

#[track_caller]
fn check_error(model: &str, files: &[(&str, &str)], options: &[&str], expected: &str) {
    let error = bind(model, files, options).map(|data| show(&data)).unwrap_err();
    assert!(error.contains(expected), "no {expected:?} in {error:?}");
}
