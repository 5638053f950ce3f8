//! Tables, labels and the other forms of data, through the commands.

use std::fs;

use crate::{Folder, assert_near};

const GROUPS: &str = "
    data { int N; int J; array[N] int<lower=1, upper=J> g; vector[N] y; }
    parameters { vector[J] a; }
    model { a ~ std_normal(); y ~ normal(a[g], 1); }";

#[test]
fn a_fit_of_tables_stands_alone_and_keeps_its_labels() {
    let folder = Folder::new();
    let call = "sample radon.model -d homes.csv -d counties.csv --seed 1 --chains 2 --draws 100 -o fit";
    folder.check(0, call, &["alpha[Anoka]", "alpha[Blue Earth]", "alpha[St Louis]"]);
    folder.run(0, "sample radon.model -d fit/data.json --seed 1 --chains 2 --draws 100 -o plain");
    let summary = folder.json("summary fit --json");
    assert_eq!(summary["variables"], folder.json("summary plain --json")["variables"]);
    assert_eq!(summary["labels"]["alpha.4"], "alpha[Hennepin]");
    assert!(!folder.read("fit/chain-1.csv").contains("Hennepin"));
    ["homes.csv", "counties.csv", "radon.model"].iter().for_each(|file| fs::remove_file(folder.path(file)).unwrap());
    folder.check(0, "resume fit --draws 150", &["150 draws", "alpha[Hennepin]"]);
}

#[test]
fn a_label_picks_its_own_element() {
    let table = "g,y\n\"b,c\",30\n2,-30\n\"b,c\",30\n10,6\n";
    let folder = Folder::new().with("m.model", GROUPS).with("t.csv", table);
    folder.run(0, "sample m.model -d t.csv --levels g --seed 1 -o fit");
    // The posterior mean of a group is its sum over one more than its count.
    for (request, column, mean) in
        [("a[b,c]", "a.3", 20.0), ("a[2]", "a.2", -15.0), ("a[10]", "a.1", 3.0), ("a.1", "a.1", 3.0)]
    {
        let chosen = folder.json(&format!("summary fit --json --variables {request}"))["variables"].take();
        assert_eq!(chosen.as_object().unwrap().len(), 1);
        assert_near(&chosen[column]["mean"], mean, 0.1);
    }
    folder.check(1, "summary fit --variables a[1]", &["no variable or element `a[1]`", "it has a[10], a[2], a[b,c]"]);
    folder.check(2, "check m.model --levels g=a,a", &["`a` twice"]);
    folder.check(2, "check m.model --set J", &["expected a name, `=` and a value"]);
}

#[test]
fn a_fault_that_the_model_finds_names_its_row() {
    let table = "Survey\ng,k,s\n1,0,1\n\n2,1,2\n3,2,-1\n";
    for (declarations, statement, phrase) in [
        ("vector<lower=0>[N] s;", "", "`s[3]` comes from `t.csv`, row 6, column `s`"),
        ("vector[N] s;", "a[1] ~ normal(0, s);", "`s[3]` comes from `t.csv`, row 6, column `s`"),
        ("vector[N] s;", "a[1] ~ normal(0, 2 * s);", "`s[3]` comes from `t.csv`, row 6"),
        ("array[N] int k;", "for (n in 1:N) k[n] ~ bernoulli_logit(a[1]);", "`k[3]` comes from `t.csv`, row 6"),
        ("array[N] int k;", "k ~ bernoulli_logit(a[1]);", "`k[3]` comes from `t.csv`, row 6"),
        ("array[N] int g;", "for (n in 1:N) target += a[g[n]];", "`g[3]` comes from `t.csv`, row 6, column `g`"),
        ("array[N] int k;", "a[k] ~ std_normal();", "`k[1]` comes from `t.csv`, row 3, column `k`"),
    ] {
        let model = format!("data {{ int N; {declarations} }} parameters {{ vector[2] a; }} model {{ {statement} }}");
        Folder::new().with("m.model", &model).with("t.csv", table).check(1, "sample m.model -d t.csv", &[phrase]);
    }
    let folder = Folder::new().with("m.model", "data { int N; int K; matrix<lower=0>[N, K] X; }").with("t.csv", table);
    folder.check(1, "check m.model -d t.csv --columns X=1,s,g", &["row 6, column `s`"]);
}

#[test]
fn json_as_python_and_r_write_it_reaches_the_model_and_the_fit() {
    let model = "
        data { int N; array[1] int one; real boxed; matrix[0, 3] none; tuple(real, array[2] int) t; complex z; vector[2] v; }
        generated quantities { array[6] real seen = {N, one[1], boxed, t.2[2], get_imag(z), is_nan(v[1]) + is_inf(v[2])}; }";
    let data = r#"{"N": 10.0, "one": 7, "boxed": [0.5], "none": [], "t": {"1": 1.5, "2": [3, 4]}, "z": [1, -2],
                   "v": [NaN, "-Infinity"]}"#;
    let folder = Folder::new().with("m.model", model).with("d.json", data).with("more.csv", "v\nNaN\nInf\n");
    folder.run(0, "sample m.model -d d.json --draws 5 -o first");
    folder.run(0, "sample m.model -d first/data.json --draws 5 -o second");
    fs::write(folder.path("d.json"), data.replace("\"v\"", "\"unused\"")).unwrap();
    folder.run(0, "sample m.model -d d.json -d more.csv --draws 5 -o third");
    for fit in ["first", "second", "third"] {
        let seen = folder.json(&format!("summary {fit} --json"))["variables"].take();
        let means: Vec<_> = (1..=6).map(|i| seen[format!("seen.{i}")]["mean"].as_f64().unwrap()).collect();
        assert_eq!(means, [10.0, 7.0, 0.5, 4.0, -2.0, 2.0]);
    }
}
