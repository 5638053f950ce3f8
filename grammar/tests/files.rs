//! Includes, and the limits on the size of a model.

use std::fs;

use ppl_grammar::{Sources, limits, parse};

/// Parses the first file. `expected` is the number of blocks, or a part of the error.
#[track_caller]
fn check<Name: AsRef<str>, Text: AsRef<str>>(files: &[(Name, Text)], expected: Result<usize, &str>) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name.as_ref());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.as_ref()).unwrap();
    }
    let (name, text) = &files[0];
    match (parse(&mut Sources::default(), &folder.path().join(name.as_ref()), text.as_ref().into()), expected) {
        (Err(error), Err(part)) => assert!(error.message.contains(part), "{error:?}"),
        (found, _) => assert_eq!(
            found.map(|program| program.blocks.len()).map_err(|error| error.message),
            expected.map_err(String::from)
        ),
    }
}

#[test]
fn an_include_is_relative_to_the_file_that_names_it() {
    let files =
        [("a", "#include \"inner/b\"\nmodel {}"), ("inner/b", "data {\n#include <c>\n}"), ("inner/c", "int N;")];
    check(&files, Ok(2));
}

#[test]
fn a_file_may_be_included_twice() {
    check(&[("a", "model {\n#include b\n#include b // again\n}"), ("b", "print(1);")], Ok(1));
}

#[test]
fn a_byte_order_mark_is_skipped() {
    check(&[("a", "\u{feff}data {}\r\n#include b"), ("b", "\u{feff}model {}")], Ok(2));
}

#[test]
fn bad_includes_are_named() {
    check(&[("a", "#include b")], Err("cannot include"));
    check(&[("a", "#include")], Err("the name of a file"));
    check(&[("a", "#include inner/b"), ("inner/b", "#include ../a")], Err("includes itself"));
}

#[test]
fn includes_are_limited_in_depth_and_number() {
    let chain = |length: usize, copies| {
        let text = |n| if n < length { format!("#include {}\n", n + 1).repeat(copies) } else { String::new() };
        (0..=length).map(|n| (n.to_string(), text(n))).collect::<Vec<_>>()
    };
    check(&chain(limits::INCLUDE_DEPTH, 1), Ok(0));
    check(&chain(limits::INCLUDE_DEPTH + 1, 1), Err("includes are limited"));
    check(&chain(30, 2), Err("includes are limited"));
}

#[test]
fn size_is_limited_over_all_files() {
    let half = " ".repeat(limits::SOURCE_BYTES / 2);
    check(&[("a", half.repeat(2))], Ok(0));
    check(&[("a", half.repeat(3))], Err("larger than the limit"));
    check(&[("a", "#include b\n#include b"), ("b", &half)], Err("larger than the limit"));
}
