//! `ppl graph` and `ppl report`. tests/clients opens the report in a browser.

use serde_json::json;

use crate::Folder;

#[test]
fn the_graph_follows_values_through_functions_and_sums_of_terms() {
    let model = "functions { vector line(real a, vector v) { return a * v; } }
        data { int N, J; vector[N] x, y; array[N] int g; real unused; }
        parameters { real a; real<lower=0> t; real<lower=0, upper=1> p; vector[J] z; }
        transformed parameters { real lprior = normal_lpdf(a | 0, 1) + exponential_lpdf(t | 1); }
        model { vector[N] mu = line(a, x) + z[g]; z ~ normal(0, t); target += lprior;
                for (n in 1:N) target += log_mix(p, normal_lpdf(y[n] | mu[n], 1), cauchy_lpdf(y[n] | 0, 1)); }";
    let folder = Folder::new().with("graph.model", model);
    let graph = folder.json("graph graph.model --json");
    let edges = json!([["x", "mu"], ["g", "mu"], ["a", "mu"], ["t", "z"], ["p", "y"], ["z", "mu"], ["mu", "y"]]);
    assert_eq!(graph["edges"], edges);
    assert_eq!(
        graph["nodes"][1],
        json!({ "name": "y", "kind": "observed", "distributions": ["cauchy", "normal"], "plate": "N" })
    );
    folder.check(0, "graph graph.model", &["digraph", "label=\"J\"", "z\\n~ normal"]);
    folder.run(0, "graph graph.model --output graph.svg");
    assert_eq!(folder.read("graph.svg").matches("marker-end").count(), 7);
}

#[test]
fn the_report_keeps_users_text_as_text_and_replaces_only_its_own_kind() {
    let label = "<script>alert(1)</script>";
    let model = "// </pre><img src=x>\ndata { int N, J; vector[N] y; array[N] int<lower=1, upper=J> g; }
        parameters { vector[J] a; } model { a ~ normal(0, 5); y ~ normal(a[g], 1); }";
    let folder = Folder::new()
        .with("m.model", model)
        .with("d.csv", &format!("y,g\n1,{label}\n2,{label}\n3,b\n4,b\n"))
        .with("notes.html", "mine");
    for command in ["sample", "vi"] {
        folder.run(0, &format!("{command} m.model --data d.csv --seed 1 --output <i> --force"));
        folder.check(0, "report <i>", &["<i>.html", "Verdict"]);
        let page = folder.read("<i>.html");
        assert!(["<script", "<img", "<i>", "Not made"].iter().all(|markup| !page.contains(markup)));
        assert!(page.matches("a[&lt;script&gt;").count() > 2 && page.contains("elpd_loo"));
    }
    folder.check(1, "report <i> --output notes.html", &["is there already"]);
    assert_eq!(folder.read("notes.html"), "mine");
}
