//! R dump files, as `stan_rdump` and R's own `dump` write them.

use crate::data::Variables;
use crate::scanner::{Scanner, excerpt, is_in_word};
use crate::{Array, DataError, MAX_VALUES, Malformed};

/// The most axes of an array. Each costs a level of recursion when it is written.
const MAX_AXES: usize = 100;

pub(crate) fn read_variables(scanner: &mut Scanner) -> Result<Variables, DataError> {
    let (mut reader, mut variables) = (Reader { scanner, room: MAX_VALUES, fault: None }, Variables::new());
    while reader.peek().is_some() {
        let name = reader.name("a name, as in `y <- c(1, 2)`")?;
        if variables.contains_key(&name) {
            return Err(reader.scanner.error(format!("`{}` is given twice", excerpt(&name))));
        }
        if !reader.eat(b"<-") && !reader.eat(b"=") {
            return Err(reader.scanner.unexpected("`<-`"));
        }
        let array = reader.value()?;
        let array = reader.fault.take().map_or(Ok(array), |problem| Err(Malformed { element: name.clone(), problem }));
        variables.insert(name, array);
        reader.eat(b";");
    }
    Ok(variables)
}

struct Reader<'s, 'a> {
    scanner: &'s mut Scanner<'a>,
    /// How many more values ranges and runs of zeros may give. A few bytes can ask for any number.
    room: usize,
    /// Why the variable being read is not an array of numbers.
    fault: Option<String>,
}

impl Reader<'_, '_> {
    fn value(&mut self) -> Result<Array, DataError> {
        if !self.call("structure") {
            return self.sequence();
        }
        let mut array = self.sequence()?;
        while self.eat(b",") {
            let attribute = self.name("an attribute, such as `.Dim`")?;
            self.expect(b'=', "`=`")?;
            if matches!(attribute.as_str(), ".Dim" | "dim") {
                let dims = self.sequence()?.values;
                array = self.shaped(array.values, &dims);
            } else {
                self.skip_argument()?;
            }
        }
        self.expect(b')', "`,` or `)`")?;
        Ok(array)
    }

    fn sequence(&mut self) -> Result<Array, DataError> {
        let mut values = Vec::new();
        if self.call("c") {
            let mut more = !self.eat(b")");
            while more {
                self.item(&mut values)?;
                more = self.eat(b",");
                if !more {
                    self.expect(b')', "`,` or `)`")?;
                }
            }
        } else if ["integer", "double", "numeric", "logical"].into_iter().any(|function| self.call(function)) {
            let length = if self.peek() == Some(b')') { 0.0 } else { self.number()? };
            values.resize(self.reserve(length)?, 0.0);
            self.expect(b')', "`)`")?;
        } else if !self.item(&mut values)? {
            return Ok(Array { dims: Vec::new(), values });
        }
        values.shrink_to_fit();
        Ok(Array { dims: vec![values.len()], values })
    }

    /// Reads one value or a range, and says whether it was a range.
    fn item(&mut self, values: &mut Vec<f64>) -> Result<bool, DataError> {
        let Some(first) = self.scalar(values.len() + 1)? else {
            values.push(f64::NAN);
            return Ok(false);
        };
        if !self.eat(b":") {
            values.push(first);
            return Ok(false);
        }
        let span = self.number()? - first;
        let length = self.reserve(span.abs() + 1.0)?;
        values.extend((0..length).map(|step| first + (step as f64).copysign(span)));
        Ok(true)
    }

    /// `None` for what is valid R but no number. An element may have a name, as in `c(a = 1)`.
    fn scalar(&mut self, position: usize) -> Result<Option<f64>, DataError> {
        let mut is_named = false;
        loop {
            let is_quoted = matches!(self.peek(), Some(b'"' | b'\'' | b'`'));
            if let Some(value) = self.literal()? {
                return Ok(Some(value));
            }
            let word = self.name("a number")?;
            if !is_named && self.eat(b"=") {
                is_named = true;
                continue;
            }
            let problem = match word.as_str() {
                _ if is_quoted => format!("holds the text {:?}, which is not a number", excerpt(&word)),
                "TRUE" | "T" => return Ok(Some(1.0)),
                "FALSE" | "F" => return Ok(Some(0.0)),
                "NA" | "NA_integer_" | "NA_real_" => format!("has a missing value (NA) at position {position}"),
                _ if self.eat(b"(") => {
                    self.skip_arguments()?;
                    format!("is made by `{}(...)`, but only numbers, `c` and `structure` are read", excerpt(&word))
                }
                _ => format!("holds `{}`, which is not a number", excerpt(&word)),
            };
            self.fault.get_or_insert(problem);
            return Ok(None);
        }
    }

    fn number(&mut self) -> Result<f64, DataError> {
        self.peek();
        self.literal()?.ok_or_else(|| self.scanner.unexpected("a number"))
    }

    fn literal(&mut self) -> Result<Option<f64>, DataError> {
        let Some((value, length)) = self.scanner.number()? else { return Ok(None) };
        let rest = self.scanner.rest();
        let length = length + usize::from(matches!(rest.get(length), Some(b'L' | b'l')));
        if rest.get(length).is_some_and(|&next| is_in_word(next)) {
            return Ok(None);
        }
        self.scanner.at += length;
        Ok(Some(value))
    }

    /// From R's order, in which the first index runs fastest.
    fn shaped(&mut self, values: Vec<f64>, dims: &[f64]) -> Array {
        let is_size = |size: &f64| *size >= 0.0 && size.fract() == 0.0;
        if dims.len() > MAX_AXES || !dims.iter().all(is_size) || dims.iter().product::<f64>() != values.len() as f64 {
            let problem =
                format!("has {} values, which do not fill `.Dim` {}", values.len(), excerpt(&format!("{dims:?}")));
            self.fault.get_or_insert(problem);
            return Array { dims: vec![values.len()], values };
        }
        let dims: Vec<usize> = dims.iter().map(|&size| size as usize).collect();
        let in_r_order = |mut position: usize| {
            dims.iter().rev().fold(0, |offset, &size| {
                let index = position % size;
                position /= size;
                offset * size + index
            })
        };
        Array { values: (0..values.len()).map(|position| values[in_r_order(position)]).collect(), dims }
    }

    fn reserve(&mut self, length: f64) -> Result<usize, DataError> {
        if !(0.0..=self.room as f64).contains(&length) {
            return Err(self.scanner.error(format!("a length must be between 0 and the limit of {MAX_VALUES} values")));
        }
        self.room -= length as usize;
        Ok(length as usize)
    }

    /// A name or a text, with or without quotes.
    fn name(&mut self, expected: &str) -> Result<String, DataError> {
        let (length, margin) = match self.peek() {
            Some(b'"' | b'\'' | b'`') => (self.scanner.quoted_length()?, 1),
            Some(b'a'..=b'z' | b'A'..=b'Z' | b'.') => (self.scanner.word().len(), 0),
            _ => return Err(self.scanner.unexpected(expected)),
        };
        let name = String::from_utf8_lossy(&self.scanner.rest()[margin..length - margin]).into_owned();
        self.scanner.at += length;
        Ok(name)
    }

    /// Reads the start of a call of `function`, if one is next.
    fn call(&mut self, function: &str) -> bool {
        self.peek();
        let after = self.scanner.rest().strip_prefix(function.as_bytes());
        after.is_some_and(|after| after.trim_ascii_start().starts_with(b"("))
            && self.eat(function.as_bytes())
            && self.eat(b"(")
    }

    fn skip_arguments(&mut self) -> Result<(), DataError> {
        self.skip_argument()?;
        while self.eat(b",") {
            self.skip_argument()?;
        }
        self.expect(b')', "`)`")
    }

    fn skip_argument(&mut self) -> Result<(), DataError> {
        let mut depth = 0usize;
        loop {
            let byte = self.peek().ok_or_else(|| self.scanner.unexpected("`)`"))?;
            match byte {
                b',' | b')' if depth == 0 => return Ok(()),
                b'(' => depth += 1,
                b')' => depth -= 1,
                _ => {}
            }
            self.scanner.at += if matches!(byte, b'"' | b'\'' | b'`') { self.scanner.quoted_length()? } else { 1 };
        }
    }

    fn expect(&mut self, byte: u8, expected: &str) -> Result<(), DataError> {
        self.peek();
        self.scanner.expect(byte, expected)
    }

    fn eat(&mut self, token: &[u8]) -> bool {
        let found = self.peek().is_some() && self.scanner.rest().starts_with(token);
        self.scanner.at += if found { token.len() } else { 0 };
        found
    }

    /// Moves to the next byte that is neither white space nor in a comment.
    fn peek(&mut self) -> Option<u8> {
        while self.scanner.peek()? == b'#' {
            while !matches!(self.scanner.byte()?, b'\n' | b'\r') {
                self.scanner.at += 1;
            }
        }
        self.scanner.peek()
    }
}
