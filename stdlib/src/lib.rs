//! The standard library of ppl, written in the model language.

use std::ops::Range;

/// The overloads of `name`, in the order in which they are written.
pub fn find(name: &str) -> &'static [Function] {
    let rest = &FUNCTIONS[FUNCTIONS.partition_point(|function| function.name < name)..];
    &rest[..rest.partition_point(|function| function.name == name)]
}

#[derive(Debug)]
pub struct File {
    pub name: &'static str,
    pub text: &'static str,
}

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    /// An index into [`FILES`].
    pub file: usize,
    /// The definition within that file, with any comments that follow it.
    pub bytes: Range<usize>,
    /// The first `///` line above the definition.
    pub summary: &'static str,
}

include!(concat!(env!("OUT_DIR"), "/index.rs"));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_function_is_found_by_its_name() {
        assert!(!FUNCTIONS.is_empty());
        for function in FUNCTIONS {
            assert!(find(function.name).iter().any(|found| std::ptr::eq(found, function)));
            let first_line = FILES[function.file].text[function.bytes.clone()].lines().next().unwrap();
            assert!(first_line.contains(&format!(" {}(", function.name)), "{first_line}");
        }
    }

    #[test]
    fn a_prefix_of_a_name_finds_nothing() {
        assert!(find("normal_lpd").is_empty());
    }
}
