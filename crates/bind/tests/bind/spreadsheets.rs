//! Tables as spreadsheets save them and as people type them.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{RADON, RADON_DATA, bind, check, check_error};

const CLEAN: &str = "county,floor,radon,treated
Hennepin,0,1.25,TRUE
Anoka,1,-0.5,FALSE
St Louis,0,1234.5,TRUE
Anoka,1,2.125,FALSE
Hennepin,0,3,TRUE
";

const PAIR: &str = "data { int N; vector[N] x; vector[N] y; }";
const SINGLE: &str = "data { int N; vector[N] y; }";

#[test]
fn every_saved_form_gives_the_clean_data() {
    let german = CLEAN.replace(',', ";").replace('.', ",");
    for text in [
        CLEAN.trim_end().into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replacen('\n', "\r\n", 3),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ", "),
        CLEAN.replace('\n', ",\n") + ",,,,\n,,,,\n",
        CLEAN.replace("FALSE\n", "False\n\n,,,\n  \n"),
        CLEAN.replace("county,floor,radon,treated", " County ,FLOOR,Ra don,\"Treated?\""),
        CLEAN.replace("1234.5", "\"1,234.5\"").replace('-', "\u{2212}").replace(",0,", ",0.0,"),
        format!("Radon\n\nExported,2024\n,,,\n{CLEAN}"),
        format!("sep=;\n{german}"),
        german.replace("1234,5", "1.234,5"),
        german.replace("1234,5", "1\u{a0}234,5"),
        CLEAN.replace("treated\n", "treated,note\n").replace("E\n", "E,\"two\nlines, \"\"quoted\"\"\"\n"),
    ] {
        let data = bind(RADON, &[("radon.CSV", &text)], &[]).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!(crate::show(&data), RADON_DATA, "{text}");
    }
}

#[test]
fn a_bad_cell_is_named_with_its_row_and_column() {
    for (old, new, expected) in [
        ("2.125", "", "`r.csv`, row 5, column `radon`: the cell is empty"),
        ("2.125", "NA", "row 5, column `radon`: `NA` marks a missing value"),
        ("2.125", "about 2", "row 5, column `radon`: `about 2` is not a number"),
        ("2.125", "1e999", "row 5, column `radon`: `1e999` is not a number"),
        ("1.25", "<LOD", "row 2, column `radon`: `<LOD` is not a number"),
        ("St Louis", "NA", "row 4, column `county`: `NA` marks a missing value"),
        ("St Louis", "17", "row 4, column `county`: `17` is a number, but row 2 has the text `Hennepin`"),
        ("St Louis", "anoka", "row 4, column `county`: \"anoka\" differs only in case, spaces or form from \"Anoka\""),
        ("St Louis", "Anoka ", "\"Anoka \" differs only in case, spaces or form from \"Anoka\" in `r.csv`, row 3"),
        ("St Louis", "An oka", "\"An oka\" differs only"),
        ("St Louis", "St\u{1b}[31m", "row 4, column `county`: the cell holds the control character `\\u{1b}`"),
        ("1234.5", "1,234.5", "row 4: the row has 5 cells, but the header, in row 1, has 4"),
        ("0,1234.5", "1234.5", "row 4: the row has 3 cells"),
        ("3,TRUE\n", "3,TRUE\nTotal,2,1240.375,3\n", "row 7: this row holds the totals"),
        ("county,", "Dakota,1,2,TRUE\ncounty,", "row 1: this looks like data, but the header is below it, in row 2"),
    ] {
        check_error(RADON, &[("r.csv", &CLEAN.replacen(old, new, 1))], &[], expected);
    }
    check_error(RADON, &[("r.csv", "county,floor,radon,treated\n")], &[], "it has a header but no rows");
    check_error(RADON, &[("r.xlsx", "PK")], &[], "save the sheet as CSV UTF-8");
    check_error(RADON, &[("r.csv", "c\0o\0u\0")], &[], "it is not UTF-8 text");
    let latin = bind(RADON, &[("r.csv", b"county,floor,radon,treated\nN\xeemes,1,1,1\n")], &[]);
    assert!(latin.unwrap_err().contains("row 2, column `county`: the cell is not UTF-8"));
}

#[test]
fn no_row_is_lost() {
    check_error(SINGLE, &[("a.csv", "y\n1\n\n3\n")], &[], "row 3, column `y`: the cell is empty");
    check_error(SINGLE, &[("a.csv", "y\n1\n\"\"\n")], &[], "row 3, column `y`: the cell is empty");
    check(SINGLE, &[("a.csv", "y\n1\n2\n\n \n")], &[], "N=2 y=[1,2]");
    for text in ["y,note\n1,a\n2,\"b\n3,c\n", "y,note\n1,a\n2,\"b\n3,c\"\n4,d", "note,y\na,1\n\"b,2\nc\",3\n"] {
        check_error(SINGLE, &[("a.csv", text)], &[], "row 3: a quote in column `note` is not closed");
    }
    check_error(PAIR, &[("a.csv", "x,y,note\n1,2,\n3,400,5,\n")], &[], "row 3: the row has 4 cells");
}

#[test]
fn a_mark_that_could_be_either_needs_the_option() {
    let points = [("a.csv", "x;y\n1;1.234\n2;987\n")];
    check_error(PAIR, &points, &[], "row 2, column `y`: the point in `1.234` could mark decimals or thousands");
    check(PAIR, &points, &["--decimal point"], "N=2 x=[1,2] y=[1.234,987]");
    check(PAIR, &points, &["--decimal comma"], "N=2 x=[1,2] y=[1234,987]");
    check(PAIR, &[("a.csv", "x;y\n1;1.234\n0.5;987\n")], &[], "N=2 x=[1,0.5] y=[1.234,987]");
    check_error(PAIR, &[("a.csv", "x,y\n1.5,\"1,234\"\n")], &[], "the comma in `1,234` could mark");
    check_error(PAIR, &[("a.csv", "x;y\n1,5;1.234\n")], &[], "the point in `1.234` could mark");
    check_error(PAIR, &[("a.csv", "x;y\n1,5;1.5\n")], &[], "`1,5` has a decimal comma, but `a.csv`, row 2, column `y`");
    check_error(SINGLE, &[("a.csv", "y\n1,5\n")], &[], "add --decimal comma");
    check(SINGLE, &[("a.csv", "y\n1,5\n")], &["--decimal comma"], "N=1 y=[1.5]");
}

/// Long enough to cross the readers' buffers.
#[test]
fn numbers_and_their_rows_survive_any_dialect() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for (separator, mark) in [(",", "."), (";", ","), ("\t", ","), ("|", ".")] {
        let (mut text, mut expected, mut rows, mut row) = (format!("x{separator}y\n"), Vec::new(), Vec::new(), 1);
        for _ in 0..5000 {
            let value = rng.random_range(-1.0..1.0) * 10f64.powi(rng.random_range(-30..30));
            let cell = if rng.random() { format!("{value:e}") } else { value.to_string() }.replace('.', mark);
            let (end, lines) =
                [("\n", 1), ("\r\n", 1), ("\r", 1), ("\r\n\r\n", 2), ("\n\n\n", 3)][rng.random_range(0..5)];
            text += &format!("0{separator}{cell}{end}");
            expected.push(value);
            rows.push(row + 1);
            row += lines;
        }
        let mut data = bind(PAIR, &[("a.txt", text)], &[]).unwrap();
        assert_eq!(data.take("y").unwrap().unwrap().values, expected);
        assert_eq!(data.origins["y"].rows[..], rows);
    }
}
