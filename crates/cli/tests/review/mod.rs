//! `ppl check`, `ppl fmt`, and what a model prints.

use std::fs;

use serde_json::{Value, json};

use crate::Folder;

const FLAT: &str = "parameters {\n  /* é */ real mu;\n}\nmodel { 1 ~ normal(mu, 1); }";
const UNTIDY: &str = "model{print(1);}\r\n";
const TIDY: &str = "model {\r\n  print(1);\r\n}\r\n";

impl Folder {
    /// The status, standard output and standard error.
    fn everything(&self, call: &str) -> (Option<i32>, String, String) {
        let output = self.command(call).output().unwrap();
        let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (output.status.code(), out, error)
    }
}

#[test]
fn warnings_leave_the_status_zero() {
    let folder = Folder::new().with("flat.model", FLAT);
    let (status, out, error) = folder.everything("check flat.model");
    assert_eq!((status, out.as_str()), (Some(0), "flat.model is a valid model with 1 warning.\n"));
    assert!(error.contains("no-prior") && error.contains("flat.model:2:"), "{error}");
    assert_eq!(folder.everything("check flat.model --allow no-prior").2, "");
}

#[test]
fn json_gives_the_place_code_and_fix_of_each_problem() {
    let folder =
        Folder::new().with("flat.model", FLAT).with("bad.model", "model {\n#include b\n}").with("b", "\nx <- 1;");
    let folder = folder.with("empty.json", "{}");
    let report = |call: &str, status| {
        let (found, out, error) = folder.everything(&format!("check --json {call}"));
        assert_eq!((found, error.as_str()), (Some(status), ""));
        let report: Value = serde_json::from_str(&out).unwrap();
        assert_eq!(report["valid"], status == 0);
        report["diagnostics"][0].clone()
    };
    let fields =
        |problem: Value| ["severity", "code", "file", "line", "column", "span"].map(|key| problem[key].clone());
    let warning = json!(["warning", "no-prior", "flat.model", 2, 16, {"start": 29, "end": 31}]);
    assert_eq!(json!(fields(report("flat.model", 0))), warning);
    assert_eq!(json!(fields(report("bad.model", 1))), json!(["error", "syntax", "b", 2, 3, {"start": 3, "end": 5}]));
    assert_eq!(report("bad.model", 1)["fix"], "assign with `=`");
    assert_eq!(report("missing.model", 1)["code"], "input");
    assert_eq!(report("coin.model --data empty.json", 1)["code"], "data");
}

#[test]
fn fmt_rewrites_only_what_it_can_parse() {
    let folder = Folder::new().with("a.model", UNTIDY).with("bad.model", "model {");
    assert_eq!(folder.everything("fmt --check a.model"), (Some(1), "a.model is not formatted\n".into(), String::new()));
    assert_eq!(folder.read("a.model"), UNTIDY);
    folder.check(1, "fmt bad.model a.model", &["expected `}`"]);
    assert_eq!([folder.read("bad.model"), folder.read("a.model")], ["model {", TIDY]);
    assert_eq!(folder.run(0, "fmt --check a.model"), "");
}

#[test]
fn fmt_filters_standard_input() {
    let folder = Folder::new().with("a.model", UNTIDY);
    let output = folder.command("fmt -").stdin(fs::File::open(folder.path("a.model")).unwrap()).output().unwrap();
    assert_eq!(output.stdout, TIDY.as_bytes());
}

#[cfg(unix)]
#[test]
fn fmt_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::new().with("a.model", UNTIDY);
    let set_mode = |mode| fs::set_permissions(folder.path("a.model"), fs::Permissions::from_mode(mode)).unwrap();
    symlink("a.model", folder.path("link.model")).unwrap();
    set_mode(0o444);
    folder.check(1, "fmt link.model", &["read-only"]);
    set_mode(0o664);
    folder.run(0, "fmt link.model");
    assert!(folder.path("link.model").is_symlink());
    assert_eq!(folder.read("a.model"), TIDY);
    assert_eq!(fs::metadata(folder.path("a.model")).unwrap().permissions().mode() & 0o777, 0o664);
}

/// The expected text is that of C's `%g` for reals, which is how Stan prints them.
#[test]
fn print_writes_as_stan_does() {
    let items =
        r#"[1.0 / 3, 2, 1e10, 1234567, 999999.5, 1e-5, 0.0001, -0.0, 1 / 0.0, 1e-300], " ", {123456789}, [[1], [2]]"#;
    let expected = "[0.333333,2,1e+10,1.23457e+06,1e+06,1e-05,0.0001,-0,inf,1e-300] [123456789][[1],[2]]";
    for statement in ["print", "reject", "fatal_error"] {
        let folder = Folder::new().with("a.model", &format!("transformed data {{ {statement}({items}); }}"));
        let (_, _, error) = folder.with("empty.json", "{}").everything("check a.model --data empty.json");
        assert!(error.lines().next().unwrap().ends_with(expected), "{error}");
    }
}
