//! Text as codes, and tables of groups.

use ppl_bind::Request;
use rand::seq::SliceRandom;
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{bind, bind_request, check, check_error, show};

const GROUPS: &str = "
    data { int N; int J; array[N] int<lower=1, upper=J> county; vector[J] u; }
    parameters { vector[J] z; }
    transformed parameters { vector[J] alpha = u + z; }
    model { alpha[county] ~ std_normal(); }";

const TEXT: (&str, &str) = ("a.csv", "g\nlow\nHigh\nlow\n");

fn using(declaration: &str, statement: &str) -> String {
    format!(
        "functions {{
           real pick(vector v, int i) {{ return v[i]; }}
           real twice(real x) {{ return 2 * x; }}
           int same(int i) {{ return i < 0 ? same(i) : i; }}
           real part(array[] int slice, int start, int end, vector v) {{ return sum(v[slice]); }}
         }}
         data {{ int N; {declaration} g; }}
         parameters {{ vector[2] a; ordered[2] o; simplex[2] p; }}
         model {{ {statement} }}"
    )
}

#[test]
fn an_index_or_a_category_takes_text() {
    for statement in [
        "a[g] ~ std_normal();",
        "for (n in 1:N) target += a[g[n]];",
        "for (n in 1:N) { int j = g[n]; target += pick(a, j); }",
        "for (j in g[2:N]) target += a[j];",
        "g ~ categorical(p);",
        "target += categorical_logit_lupmf(g | a) + size(g) + max(g);",
        "target += reduce_sum(part, g, 1, a);",
        "for (j in 1:2) for (n in 1:N) if (g[n] == j) target += a[j];",
        "for (n in 2:N) target += g[n] != g[n - 1];",
    ] {
        check(&using("array[N] int", statement), &[TEXT], &[], "N=3 g=[2,1,2]");
    }
}

#[test]
fn any_other_use_needs_the_levels() {
    let (order, truth, number) = ("its order matters", "it is 0 or 1", "it is a number");
    for (declaration, statement, need, codes) in [
        ("array[N] int", "g ~ ordered_logistic(rep_vector(0, N), o);", order, "1,2,1"),
        ("array[N] int", "o[g] ~ std_normal();", order, "1,2,1"),
        ("array[N] int", "a[g] ~ std_normal(); for (t in 2:2) a[t] ~ normal(a[t - 1], 1);", order, "1,2,1"),
        ("array[N] int", "vector[2] walk = cumulative_sum(a); walk[g] ~ std_normal();", order, "1,2,1"),
        ("array[N] int", "target += a[same(g[1])];", order, "1,2,1"),
        ("array[N] int<lower=1>", "target += sum(p[1:g[1]]);", order, "1,2,1"),
        ("array[N] int", "g ~ bernoulli_logit(a[1]);", truth, "0,1,0"),
        ("array[N] int", "if (g[1]) target += 1;", truth, "0,1,0"),
        ("array[N] int<lower=0, upper=1>", "", truth, "0,1,0"),
        ("array[N] int", "target += a[g[1] + 1];", number, "0,1,0"),
        ("array[N] int", "target += a[g[1]] + (g[1] == 2);", number, "1,2,1"),
        ("array[N] int", "target += twice(g[1]);", number, "0,1,0"),
        ("array[N] int", "g ~ poisson(1);", number, "0,1,0"),
        ("vector[N]", "", number, "0,1,0"),
    ] {
        let model = using(declaration, statement);
        check_error(&model, &[TEXT], &[], &format!("row 2, column `g`: `low` is text, but in the model {need}"));
        check(&model, &[TEXT], &["--levels g=low,High"], &format!("N=3 g=[{codes}]"));
    }
    let binary = using("array[N] int", "g ~ bernoulli(0.5);");
    check_error(&binary, &[TEXT], &["--levels g=low,high"], "row 3, column `g`: `High` is not among its levels");
    check_error(&binary, &[("a.csv", "g\nyes\n")], &["--levels g"], "so it needs two levels, but it has `yes`");
    check_error(&binary, &[TEXT], &["--levels h=a,b"], "--levels names `h`, which is neither");
}

#[test]
fn a_table_of_groups_joins_by_label_in_any_order() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut rows = ["Anoka,1", "becker,2", "Émile,3", "Zumbro,4"];
    for _ in 0..8 {
        rows.shuffle(&mut rng);
        let groups = format!("County,u\n{}", rows.join("\n"));
        let mut files = [("homes.csv", "county\nZumbro\nE\u{301}mile\nAnoka\n"), ("counties.csv", &groups)];
        files.shuffle(&mut rng);
        let data = check(GROUPS, &files, &[], "J=4 N=3 county=[4,3,1] u=[1,2,3,4]");
        assert_eq!(
            [data.labels.along("alpha", 0), data.labels.along("z", 0)],
            [["Anoka", "becker", "Émile", "Zumbro"]; 2]
        );
    }
    let homes = ("homes.csv", "county\nb\na\nb\n");
    let expected = "J=2 N=3 county=[2,1,2] u=[1,2]";
    check(GROUPS, &[homes, ("c.csv", "state,name,u\nx,b,2\nx,a,1\n")], &[], expected);
    check(GROUPS, &[("flat.csv", "county,u\nb,2\na,1\nb,2\n")], &[], expected);
    check(GROUPS, &[("homes.csv", "county\n2\n1\n2\n"), ("c.csv", "county,u\n2,2\n1,1\n")], &[], expected);
    for (groups, expected) in [
        ("county,u\nb,2\n", "`homes.csv`, row 3, column `county`: `c.csv` has no row for `a`"),
        ("county,u\na,1\nb,2\na,3\n", "`c.csv`, row 4, column `county`: row 2 has the same, but another `u`"),
        ("county,u\nA,1\nb,2\n", "\"A\" differs only in case, spaces or form from \"a\" in `homes.csv`, row 3"),
        ("county,u\n1,1\n2,2\n", "this is a number, but `homes.csv`, row 2, column `county` has text"),
        ("u\n1\n2\n", "`u` has one entry for each level of `county`, but nothing says which label is which"),
    ] {
        check_error(GROUPS, &[homes, ("c.csv", groups)], &[], expected);
    }
    let unlabelled = [homes, ("c.json", r#"{"u": [2, 1]}"#)];
    check_error(GROUPS, &unlabelled, &["--levels county"], "nothing says which label is which");
    check(GROUPS, &unlabelled, &["--levels county=b,a"], "J=2 N=3 county=[1,2,1] u=[2,1]");
}

#[test]
fn groups_nest_and_an_index_into_its_own_table_is_no_key() {
    let model = "data { int N; int J; int S; array[N] int county; array[J] int state; vector[S] w; }
                 parameters { vector[J] a; vector[S] b; }
                 model { a[county] ~ std_normal(); a ~ normal(b[state], 1); }";
    let files = [("s.csv", "state,w\nY,20\nX,10\n"), ("c.csv", "county,state\nb,X\na,Y\n"), ("h.csv", "county\na\n")];
    check_error(model, &files, &[], "`county` is in both");
    let options = ["--columns county=h.csv:county"];
    check(model, &files, &options, "J=2 N=1 S=2 county=[1] state=[2,1] w=[10,20]");
    let permuted = "data { array[2] int order; vector[2] y; } model { target += y[order]; }";
    check(permuted, &[("a.csv", "order,y\n2,10\n1,20\n")], &[], "order=[2,1] y=[10,20]");
}

#[test]
fn variables_share_codes_only_where_they_meet() {
    let model = "functions { vector spread(vector v, array[] int g) { vector[rows(v)] w = 2 * v; return w[g]; } }
                 data { int N; int T; int R; array[N] int home; array[N] int away; array[N] int referee; int best; }
                 parameters { vector[T] skill; vector[R] bias; }
                 model { spread(skill, home) - spread(skill, away) + spread(bias, referee) ~ normal(skill[best], 1); }";
    let games = ("g.csv", "home,away,referee\nC,B,Y\nB,A,X\n");
    let data = check(model, &[games], &["--set best=B"], "N=2 R=2 T=3 away=[2,1] best=2 home=[3,2] referee=[2,1]");
    assert!(data.labels.along("skill", 0) == ["A", "B", "C"] && data.labels.along("bias", 0) == ["X", "Y"]);
    check_error(model, &[games], &["--set best=2"], "not among its levels | the levels are `A`, `B`, `C`");
    check_error(model, &[games, ("b.json", r#"{"best": 2}"#)], &[], "`best` holds codes of `home`");
    check_error(model, &[games], &["--set best=B", "--set T=2"], "`home` has 3 levels, but `T` is given as 2");

    let untraced = model.replace("w[g]", "to_vector(w)[g]");
    check_error(&untraced, &[games], &[], "`home` and `away` have labels in common, but may not share their codes");

    let scales = "data { int N; int K; array[N] int<lower=1, upper=K> a; array[N] int<lower=1, upper=K> b; }";
    let options = ["--levels a=lo,hi", "--levels b=bad,good"];
    check(scales, &[("s.csv", "a,b\nhi,bad\n")], &options, "K=2 N=1 a=[2] b=[1]");
}

#[test]
fn numbers_are_codes_unless_they_are_called_labels() {
    let model = "data { int N; int J; array[N] int id; } parameters { vector[J] a; } model { a[id] ~ std_normal(); }";
    check(model, &[("a.csv", "id\n2\n1\n2\n")], &[], "J=2 N=3 id=[2,1,2]");
    check_error(model, &[("a.csv", "id\n1\n0\n")], &[], "row 3, column `id`: 0 is not a code");
    let ids = [("a.csv", "id\n1001\n99\n1001.0\n")];
    check_error(model, &ids, &[], "the code 1001 is used, but 1 is not | if these are IDs, add --levels id");
    check(model, &ids, &["--set J=2000"], "J=2000 N=3 id=[1001,99,1001]");
    assert_eq!(check(model, &ids, &["--levels id"], "J=2 N=3 id=[2,1,2]").labels.along("a", 0), ["99", "1001"]);
    check_error(model, &[("a.csv", "id\n7\n007\n")], &["--levels id"], "\"007\" differs only");
    check(model, &[("a.csv", "id\nAa\naa\nNA\nB\n")], &["--levels id=aa,Aa,NA,..."], "J=4 N=4 id=[2,1,3,4]");
    let coded = [("a.json", r#"{"N": 1, "id": [2]}"#)];
    assert_eq!(check(model, &coded, &["--levels id=x,y"], "J=2 N=1 id=[2]").labels.along("a", 0), ["x", "y"]);
}

#[test]
fn a_new_table_takes_the_codes_of_a_fit() {
    let model = "data { int N; int J; int K; array[N] int<lower=1, upper=J> g; matrix[N, K] X; }";
    let labels = bind(model, &[("old.csv", "g,c\nA,u\nB,v\nC,w\n")], &["--columns X=old.csv:1,c"]).unwrap().labels;
    let again = |text: &str| bind_request(model, &[("new.csv", text)], Request::default().like(&labels));
    assert_eq!(show(&again("g,c\nC,w\n").unwrap()), "J=3 K=3 N=1 X=[[1,0,1]] g=[3]");
    assert!(again("g,c\nD,w\n").unwrap_err().contains("row 2, column `g`: `D` is not among its levels"));
}
