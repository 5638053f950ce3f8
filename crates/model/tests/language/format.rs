//! The formatter's style, and the promises that it keeps for any model.

use std::fs;
use std::path::Path;

use ppl_grammar::{Sources, parse};
use ppl_model::format;

/// Formats a model that parses, and checks that its syntax tree and its comments are the same, and that it then stays.
pub fn keeps_its_promises(path: &Path, text: &str) -> Result<String, String> {
    let formatted = format(path, text).map_err(|error| error.to_string())?;
    let visible = |text: &str| text.split_whitespace().collect::<String>();
    if tree(path, &formatted) != tree(path, text) || visible(&formatted) != visible(text) {
        return Err(format!("formatting changes it to:\n{formatted}"));
    }
    match format(path, &formatted) {
        Ok(again) if again == formatted => Ok(formatted),
        again => Err(format!("formatting gives:\n{formatted}\nand then:\n{}", again.unwrap_or_default())),
    }
}

/// The syntax tree without its spans.
pub fn tree(path: &Path, text: &str) -> Option<String> {
    let shown = format!("{:?}", parse(&mut Sources::default(), path, text.into()).ok()?);
    Some(shown.split("Span {").map(|part| part.split_once('}').map_or(part, |(_, rest)| rest)).collect())
}

#[track_caller]
fn check(text: &str, expected: &str) {
    let formatted = keeps_its_promises("test.model".as_ref(), text).unwrap_or_else(|fault| panic!("{fault}"));
    assert_eq!(formatted, expected);
}

/// `untidy.model` has every construct and every place for a comment.
#[test]
fn the_style_is_that_of_the_example() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/language/format");
    let [untidy, tidy] = ["untidy.model", "tidy.model"].map(|name| fs::read_to_string(folder.join(name)).unwrap());
    assert_eq!(keeps_its_promises(&folder.join("untidy.model"), &untidy), Ok(tidy));
}

#[test]
fn line_endings_and_a_byte_order_mark_stay() {
    check(
        "\u{feff}model{ /* a\r\nb */\r\nprint(1);// c \r\n}",
        "\u{feff}model { /* a\r\nb */\r\n  print(1); // c\r\n}\r\n",
    );
    check("model{// a\rprint(1);\r}", "model { // a\n  print(1);\n}\n");
    check("", "");
    check("\n\n// only this", "// only this\n");
}

#[test]
fn tokens_never_run_together() {
    check("model{print(1 .1,a< -1,1 ./2,- -a);}", "model {\n  print(1 .1, a < -1, 1 ./ 2, --a);\n}\n");
}

#[test]
fn what_cannot_be_formatted_is_refused() {
    let refusal = |text: String| format("test.model".as_ref(), &text).unwrap_err().to_string();
    assert!(refusal("model { x <- 1; }".into()).contains("no longer assignment"));
    assert!(refusal(format!("model {{ print({}1{}); }}", "(".repeat(99_999), ")".repeat(99_999))).contains("nested"));
    assert!(refusal(format!("model {}{}", "{".repeat(3999), "}".repeat(3999))).contains("once formatted"));
}
