//! Columns, sizes, matrices, several files and Parquet.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{RADON, RADON_DATA, bind, check, check_error, show};

const LINE: &str = "data { int N; vector[N] x; vector[N] y; }";
const MATRIX: &str = "data { int N; int K; matrix[N, K] X; } parameters { vector[K] beta; }";
const PEOPLE: (&str, &str) =
    ("p.csv", "age,region,smoker\n30,West,TRUE\n41,east,false\n52,North,False\n63,West,true\n");

#[test]
fn sizes_come_from_the_declarations() {
    let table = ("a.csv", "y,note,x\n1,a,2\n3,,4\n");
    check(LINE, &[table], &[], "N=2 x=[2,4] y=[1,3]");
    check("data { int T; vector[T + 1] x; array[T - 1 + 2] real y; }", &[table], &[], "T=1 x=[2,4] y=[1,3]");
    check_error(LINE, &[table], &["--set N=3"], "`a.csv` has 2 rows, but `N` is given as 3");
    check_error("data { vector[3] x; }", &[table], &[], "`a.csv` has 2 rows, but the model declares 3");
    let files = [("a.csv", "x\n1\n2\n"), ("b.csv", "y\n1\n2\n3\n")];
    check_error(LINE, &files, &[], "`b.csv` has 3 rows, but `N` is 2, because `a.csv` has 2 rows");
}

#[test]
fn files_of_every_kind_add_up() {
    let model = "data { int N; vector[N] x; real a; real b; int K; vector[2] v; real sigma; }";
    let files = [("a.tsv", "x\tSigma\n1\t0.5\n2\t0.5\n"), ("b.json", r#"{"a": 1, "K": 9}"#), ("c.R", "b <- 2; a <- 1")];
    check(model, &files, &["--set K=TRUE", "--set v=[1, 2]"], "K=1 N=2 a=1 b=2 sigma=0.5 v=[1,2] x=[1,2]");
    check_error(model, &files, &[], "the data has no `v`");
    check_error(model, &files[..2], &["--set v=[1, 2]"], "the data has no `b` | give it with --set b=VALUE");
    check_error(model, &files, &["--set k=1"], "--set names `k`, which is not the model's data | it declares `K`");
    check_error(model, &files, &["--set K=three"], "the value `three`, which is not a number");
    check_error(model, &[files[1], ("c.R", "a <- 2")], &[], "`c.R` gives `a` another value than an earlier file");
    let varying = [("a.csv", "x,sigma\n1,1\n2,2\n")];
    check_error(model, &varying, &[], "row 3, column `sigma`: this differs from row 2, but `sigma` is a single value");
}

#[test]
fn a_column_has_one_source() {
    let [train, test] = [("train.csv", "x,y\n1,2\n"), ("test.csv", "x,y\n3,4\n5,6\n")];
    check_error(LINE, &[train, test], &[], "`x` is in both `train.csv` and `test.csv`");
    let model = "data { int N; vector[N] x; int M; vector[M] x_new; }";
    let options = ["--columns x=train.csv:x", "--columns x_new=test.csv:x"];
    check(model, &[train, test], &options, "M=2 N=1 x=[1] x_new=[3,5]");
    check_error(LINE, &[train, ("a.json", r#"{"x": [1]}"#)], &[], "`x` is a column of `train.csv`, but another file");
    check_error(LINE, &[("a.csv", "x,y,y\n1,2,3\n")], &[], "columns 2 (`y`) and 3 (`y`) could both be `y`");
    check_error(LINE, &[train, ("b.csv", "u,v\n1,2\n")], &[], "the model takes no column of `b.csv`");
    check_error(LINE, &[train], &["--columns y=z"], "the column `z`, which its table lacks | `train.csv` has `x`, `y`");
    check_error(LINE, &[train], &["--columns N=x"], "`N`, which is a size");
    let cased = "data { int N; vector[N] n; vector[N] x; vector[N] X; }";
    check(cased, &[("a.csv", "N,X,x\n5,6,7\n")], &[], "N=1 X=[6] n=[5] x=[7]");
}

#[test]
fn a_matrix_takes_columns_and_dummies() {
    let expected = "K=5 N=4 X=[[1,30,0,1,1],[1,41,0,0,0],[1,52,1,0,0],[1,63,0,1,1]]";
    let data = check(MATRIX, &[PEOPLE], &["--columns X=1,Age,region,smoker"], expected);
    assert_eq!(data.labels.along("beta", 0), ["Intercept", "age", "region=North", "region=West", "smoker"]);
    let options = ["--columns X=region", "--levels region=West,..."];
    check(MATRIX, &[PEOPLE], &options, "K=2 N=4 X=[[0,0],[1,0],[0,1],[0,0]]");
    check(MATRIX, &[("a.csv", "X.2,X.1\n1,2\n3,4\n")], &[], "K=2 N=2 X=[[2,1],[4,3]]");
    check_error(MATRIX, &[PEOPLE], &["--columns X=age,region", "--set K=2"], "`region=West`, but `K` is given as 2");
    let prices = [("a.csv", "price\n$5\n$7\n")];
    check_error(MATRIX, &prices, &["--columns X=price"], "row 2, column `price`: `$5` is not a number");
    check(MATRIX, &prices, &["--columns X=price", "--levels price"], "K=1 N=2 X=[[0],[1]]");
    check_error(MATRIX, &[("a.csv", "g\na\na\n")], &["--columns X=g"], "`a` is the only label");

    let fixed =
        "data { int N; matrix[N, 2] X; } parameters { vector[2] b; vector[2] c; } model { X * b ~ std_normal(); }";
    let labels = bind(fixed, &[PEOPLE], &["--columns X=age,smoker"]).unwrap().labels;
    assert!(labels.along("b", 0) == ["age", "smoker"] && labels.along("c", 0).is_empty());
}

#[test]
fn parquet_reads_as_pandas_and_pyarrow_wrote_it() {
    for bytes in [SNAPPY, include_bytes!("parquet/zstd.parquet"), include_bytes!("parquet/gzip.parquet")] {
        assert_eq!(show(&bind(RADON, &[("radon", bytes)], &[]).unwrap()), RADON_DATA);
    }
    let files = [("t.parquet", include_bytes!("parquet/types.parquet"))];
    let vector =
        |name: &str| bind("data { vector[3] v; }", &files, &[&format!("--columns v={name}")]).map(|it| show(&it));
    for (name, values) in
        [("small", "-1,0,7"), ("unsigned", "4000000000.0,0,1"), ("single", "0.5,-2,8"), ("price", "-1.25,0.1,300")]
    {
        assert_eq!(vector(name).unwrap(), format!("v=[{values}]"));
    }
    for (name, problem) in [
        ("gap", "row 3, column `gap`: the cell is empty"),
        ("moment", "column `moment`: it holds times"),
        ("lists", "it holds lists or records"),
        ("nested", "it holds lists or records"),
    ] {
        assert!(vector(name).unwrap_err().contains(problem), "{name}");
    }
    let data = bind("data { array[3] int id; array[3] int day; }", &files, &["--levels id=..."]).unwrap();
    assert_eq!(data.labels.levels["id"], ["9223372036854775809", "9223372036854775810"]);
    assert_eq!(data.labels.levels["day"], ["1969-12-31", "2024-03-01"]);
}

const SNAPPY: &[u8] = include_bytes!("parquet/snappy.parquet");

#[test]
fn a_damaged_file_is_refused_or_read_whole() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let text = b"county;floor;radon;treated\r\n\"A b\";0;1.000,5;TRUE\r\nC;1;2;FALSE\r\nD;1;-3;0\r\n";
    for (name, original, rows) in [("a.parquet", SNAPPY, 5.0), ("a.csv", text, 3.0)] {
        for _ in 0..400 {
            let mut bytes = original.to_vec();
            let noise = if name == "a.csv" { b"\";,.\r\n x1\0\xff"[rng.random_range(0..11)] } else { rng.random() };
            bytes[rng.random_range(0..original.len())] = noise;
            match bind(RADON, &[(name, &bytes)], &[]) {
                Ok(mut data) => assert_eq!(data.take("N").unwrap().unwrap().values, [rows], "{bytes:?}"),
                Err(error) => assert!(error.contains(name) || error.contains("the data has no"), "{error}"),
            }
        }
    }
}
