//! Reading CmdStan's JSON.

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
