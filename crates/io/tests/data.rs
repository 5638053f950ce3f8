//! Reading CmdStan's JSON and R dumps.

use ppl_io::{Array, Data, Malformed};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::{Value, json};

fn read(value: &str) -> Result<Array, Malformed> {
    Data::from_json(&format!("{{\"x\": {value}, \"after\": 1}}")).unwrap().take("x").unwrap()
}

#[test]
fn arrays_of_any_shape_read_back_exactly() {
    fn nest(dims: &[usize], values: &[f64]) -> Value {
        let Some((length, inner)) = dims.split_first() else { return json!(values[0]) };
        values.chunks(values.len() / length).map(|part| nest(inner, part)).collect()
    }
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for rank in (0..5).cycle().take(100) {
        let dims: Vec<usize> = (0..rank).map(|_| rng.random_range(1..4)).collect();
        let reals = std::iter::repeat_with(|| f64::from_bits(rng.random())).filter(|value| value.is_finite());
        let values: Vec<f64> = reals.take(dims.iter().product()).collect();
        assert_eq!(read(&format!("{:#}", nest(&dims, &values))), Ok(Array { dims, values }));
    }
    assert_eq!(read("[]").unwrap().dims, [0]);
    assert_eq!(read("[[], []]").unwrap().dims, [2, 0]);
}

#[test]
fn reads_what_python_and_r_write() {
    let array = read(r#"[NaN, "NaN", Infinity, -Infinity, "-Inf", "+inf", true, false, 1E+2]"#).unwrap();
    assert_eq!(format!("{:?}", array.values), "[NaN, NaN, inf, -inf, -inf, inf, 1.0, 0.0, 100.0]");
    let data = Data::from_json("\u{feff}{\r\n\"\\u0062\": 1, \"a\": 2}\r\n").unwrap();
    assert_eq!(data.names().collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn a_malformed_variable_names_its_element() {
    for (value, message) in [
        ("[[1, 2], [3]]", "`x[2]` has length 1, but the arrays before it have length 2"),
        ("[[], [[3]]]", "`x[2]` has length 1, but the arrays before it have length 0"),
        ("[[1], 2]", "`x[2]` is a number, but the elements before it are arrays"),
        ("[1, [2]]", "`x[2]` is an array, but the elements before it are numbers"),
        ("[[1, 2], [null, null]]", "`x[2, 1]` is null, not a number"),
        (r#"[1, "3"]"#, "`x[2]` is the text \"3\", not a number"),
        (r#"{"a": [1, {"b": "}"}]}"#, "`x` is an object, not a number or an array"),
    ] {
        assert_eq!(read(value).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_syntax_error_names_its_place() {
    let deep = format!("{{\"a\":{}", "[".repeat(100_000));
    for (text, message) in [
        ("{\"é\": 1,\n \"é\": 2}", "line 2, column 2: `é` is given twice"),
        ("{\"é\": [1 2]}", "line 1, column 10: expected `,` or `]`, but found `2`"),
        ("{\"a\": [1, NA]}", "line 1, column 11: expected a number or an array, but found `NA`"),
        ("{\"a\": 1.2.3}", "line 1, column 7: expected a number or an array, but found `1.2.3`"),
        ("{\"a\": 1e999}", "line 1, column 7: `1e999` is too large for a real"),
        ("{\"a\": 1,}", "line 1, column 9: expected a name in double quotes, but found `}`"),
        ("{} {}", "line 1, column 4: expected the end of the file, but found `{`"),
        (&deep, "line 1, column 106: the nesting is deeper than 100 levels"),
    ] {
        assert_eq!(Data::from_json(text).unwrap_err().to_string(), message);
    }
}

#[test]
fn no_truncated_file_passes() {
    let text = r#"{"é": [[1.5e3, -Infinity], [true, null]], "b": {"c": "d\"é"}}"#;
    assert!(text.char_indices().all(|(end, _)| Data::from_json(&text[..end]).is_err()));
    assert!(Data::from_json(text).is_ok());
}

#[test]
fn tuples_and_pairs_read_as_one_array_for_each_part() {
    let text = r#"{"t": [{"1": 1, "2": {"1": [[2, 3]]}}, {"2": {"1": [[5, 6]]}, "1": 4}]}"#;
    let mut data = Data::from_json(text).unwrap();
    for (name, dims, values) in
        [("t.1", vec![2], [1.0, 4.0]), ("t.2.1.real", vec![2, 1], [2.0, 5.0]), ("t.2.1.imag", vec![2, 1], [3.0, 6.0])]
    {
        assert_eq!(data.take(name), Some(Ok(Array { dims, values: values.into() })));
    }
    for (value, name, message) in [
        (r#"[{"1": [1]}, {"1": [null]}]"#, "t.1", "`t[2].1[1]` is null, not a number"),
        (r#"[{"1": 1, "2": 2}, {"1": 1}]"#, "t.2", "`t` lacks the member \"2\" in some entries"),
        (r#"{"1": 1, "1": 2}"#, "t.1", "`t` must have the member \"1\" once, and so must every entry before it"),
        (r#"{"1": 1}"#, "t", "`t` is an object, not a number or an array"),
        ("[1, 2, 3]", "t.real", "`t` is complex, so each number must be a pair: [real part, imaginary part]"),
    ] {
        let mut data = Data::from_json(&format!("{{\"t\": {value}}}")).unwrap();
        assert_eq!(data.take(name).unwrap().unwrap_err().to_string(), message);
    }
}

/// The text is many times the reader's window, and so are two of its tokens.
#[test]
fn written_data_reads_back_exactly_and_a_late_error_has_its_place() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut values: Vec<f64> = (0..30_000).map(|_| f64::from_bits(rng.random())).filter(|it| !it.is_nan()).collect();
    values.splice(..4, [f64::INFINITY, -0.0, 3e9, -7.0]);
    values.truncate(29_000);
    let (name, array, mut data) = ("é\"".repeat(50_000), Array { dims: vec![2, 500, 29], values }, Data::default());
    data.insert(&name, array.clone());
    let mut text = Vec::new();
    data.write_json(&mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    let read = Data::from_json(&(" ".repeat(100_000) + &text)).unwrap().take(&name).unwrap().unwrap();
    assert_eq!(format!("{read:?}"), format!("{array:?}"));
    let error = Data::from_json(&text.replace("]\n", "]x\n")).unwrap_err();
    assert_eq!((error.line, error.column), (2, text.lines().nth(1).unwrap().chars().count() + 1));
}

fn read_dump(text: &str) -> Result<Data, String> {
    let file = tempfile::Builder::new().suffix(".data.R").tempfile().unwrap();
    std::fs::write(&file, text).unwrap();
    Data::read(file.path()).map_err(|error| error.message.split_once("as an R dump: ").unwrap().1.into())
}

#[test]
fn an_r_dump_reads_as_r_would() {
    for (value, dims, values) in [
        ("17.2", &[][..], &[17.2][..]),
        ("\r\n-2L # two", &[], &[-2.0]),
        ("c(1e+06, -Inf, TRUE,\nF, a = 2, `b c` = 3)", &[6], &[1e6, f64::NEG_INFINITY, 1.0, 0.0, 2.0, 3.0]),
        ("c(1:-1, 5)", &[4], &[1.0, 0.0, -1.0, 5.0]),
        ("3:3", &[1], &[3.0]),
        ("integer()", &[0], &[]),
        ("numeric(2)", &[2], &[0.0, 0.0]),
        ("structure(double(0), .Dim = c(2, 0))", &[2, 0], &[]),
        ("structure(1:6, dim = 2:3, dimnames = list(NULL, c(\"a)\", 'b')))", &[2, 3], &[1.0, 3.0, 5.0, 2.0, 4.0, 6.0]),
        ("structure(1:8, .Dim = c(2L, 2L, 2L))", &[2, 2, 2], &[1.0, 5.0, 3.0, 7.0, 2.0, 6.0, 4.0, 8.0]),
        ("structure(c(2L, 1L), levels = c(\"a\", \"b\"), class = \"factor\")", &[2], &[2.0, 1.0]),
    ] {
        let mut data = read_dump(&format!("before = 1; \"x\" <- {value}\nafter <- 2")).unwrap();
        assert_eq!(data.take("x"), Some(Ok(Array { dims: dims.into(), values: values.into() })), "{value}");
        assert_eq!(data.names().collect::<Vec<_>>(), ["after", "before"]);
    }
}

#[test]
fn a_fault_in_an_r_dump_is_named() {
    for (value, problem) in [
        ("c(1, NA)", "has a missing value (NA) at position 2"),
        ("c(\"a\", \"b\")", "holds the text \"a\", which is not a number"),
        ("list(a = c(1, 2), 3)", "is made by `list(...)`, but only numbers, `c` and `structure` are read"),
        ("structure(1:5, .Dim = c(2, 3))", "has 5 values, which do not fill `.Dim` [2.0, 3.0]"),
    ] {
        assert_eq!(read_dump(&format!("x <- {value}")).unwrap().take("x").unwrap().unwrap_err().problem, problem);
    }
    for (text, message) in [
        ("x <- c(1,\n 2 3)", "line 2, column 4: expected `,` or `)`, but found `3`"),
        ("x <- c(1, 2", "line 1, column 12: expected `,` or `)`, but found the end of the file"),
        ("x <- 1\nx <- 2", "line 2, column 2: `x` is given twice"),
        ("x <- 1+2i", "line 1, column 6: expected a number, but found `1+2i`"),
        ("x <- 1:1e12", "line 1, column 12: a length must be between 0 and the limit of 268435456 values"),
    ] {
        assert_eq!(read_dump(text).unwrap_err(), message);
    }
}
