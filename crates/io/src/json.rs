//! CmdStan's JSON, streamed into flat arrays. It allows bare `NaN` and `Infinity`, which serde_json refuses.

use std::collections::BTreeMap;

use crate::{Array, DataError, Malformed};

const MAX_NESTING: usize = 100;

const OBJECT: &str = "is an object, not a number or an array";

/// Each member of a tuple repeats its name, so a long one would multiply the memory.
const MAX_TUPLE_NAME: usize = 256;

pub(crate) fn read_variables(text: &str) -> Result<BTreeMap<String, Result<Array, Malformed>>, DataError> {
    let mut reader = Reader { text: text.trim_start_matches('\u{feff}'), at: 0 };
    let mut variables = BTreeMap::new();
    reader.expect(b'{', "`{`, to start an object of variables such as {\"N\": 2, \"y\": [0, 1]}")?;
    reader.members(|reader, name, start| {
        let mut variable = Variable::new(&name);
        reader.value(&mut variable)?;
        for (name, array) in variable.finish_with_members(name.clone()) {
            if variables.insert(name.clone(), array).is_some() {
                return Err(reader.error_at(start, format!("`{name}` is given twice")));
            }
        }
        Ok(())
    })?;
    match reader.peek() {
        None => Ok(variables),
        Some(_) => Err(reader.unexpected("the end of the file")),
    }
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Reader<'a> {
    fn value(&mut self, variable: &mut Variable) -> Result<(), DataError> {
        match self.peek() {
            Some(b'[' | b'{') if variable.depth + variable.path.len() >= MAX_NESTING => {
                return Err(self.error_at(self.at, format!("the nesting is deeper than {MAX_NESTING} levels")));
            }
            Some(b'[') => {
                self.at += 1;
                variable.open();
                let mut more = !self.eat(b']');
                while more {
                    variable.advance();
                    self.value(variable)?;
                    more = self.eat(b',');
                    if !more {
                        self.expect(b']', "`,` or `]`")?;
                    }
                }
                variable.close();
            }
            Some(b'{') => {
                self.at += 1;
                self.members(|reader, key, _| reader.tuple_member(variable, &key))?;
                if variable.members.is_empty() {
                    variable.spoil(|| OBJECT.into());
                }
                // In the shape of its array, a tuple counts as one number.
                variable.push(f64::NAN);
            }
            Some(b'"') => {
                let text = self.string()?;
                match text.parse::<f64>() {
                    Ok(value) if !text.contains(|c: char| c.is_ascii_digit()) => variable.push(value),
                    _ => variable.spoil(|| format!("is the text {:?}, not a number", excerpt(&text))),
                }
            }
            _ => match self.literal()? {
                Some(value) => variable.push(value),
                None => variable.spoil(|| "is null, not a number".into()),
            },
        }
        Ok(())
    }

    fn tuple_member(&mut self, tuple: &mut Variable, key: &str) -> Result<(), DataError> {
        let number = key.parse().ok().filter(|_| tuple.name.len() <= MAX_TUPLE_NAME);
        let known = number.and_then(|number| tuple.members.remove(&number));
        let mut member = known.unwrap_or_else(|| Variable::member(tuple.depth + tuple.path.len() + 1));
        if number.is_none() {
            tuple.spoil(|| OBJECT.into());
        } else if member.path[0] != tuple.values.len() {
            tuple.spoil(|| format!("must have the member \"{key}\" once, and so must every entry before it"));
        }
        member.advance();
        self.value(&mut member)?;
        if let (None, Some(Malformed { element, problem })) = (&tuple.fault, &member.fault) {
            let element = format!("{}.{key}{element}", tuple.element());
            tuple.fault = Some(Malformed { element, problem: problem.clone() });
        }
        tuple.members.extend(number.map(|number| (number, member)));
        Ok(())
    }

    /// Reads the rest of an object. `read` gets each key and its offset, and reads the value.
    fn members(
        &mut self,
        mut read: impl FnMut(&mut Self, String, usize) -> Result<(), DataError>,
    ) -> Result<(), DataError> {
        if self.eat(b'}') {
            return Ok(());
        }
        loop {
            if self.peek() != Some(b'"') {
                return Err(self.unexpected("a name in double quotes"));
            }
            let start = self.at;
            let name = self.string()?;
            self.expect(b':', "`:`")?;
            read(self, name, start)?;
            if !self.eat(b',') {
                return self.expect(b'}', "`,` or `}`");
            }
        }
    }

    fn string(&mut self) -> Result<String, DataError> {
        let mut strings = serde_json::Deserializer::from_str(&self.text[self.at..]).into_iter::<String>();
        let Some(Ok(string)) = strings.next() else {
            return Err(self.error_at(self.at, "this text has no closing `\"`, or has a bad escape".into()));
        };
        self.at += strings.byte_offset();
        Ok(string)
    }

    /// A number, a truth value, or `None` for null.
    fn literal(&mut self) -> Result<Option<f64>, DataError> {
        if let Ok((value, length)) = fast_float2::parse_partial::<f64, _>(&self.text.as_bytes()[self.at..]) {
            if value.is_infinite() && self.word().contains(|c: char| c.is_ascii_digit()) {
                return Err(self.error_at(self.at, format!("`{}` is too large for a real", excerpt(self.word()))));
            }
            if !self.text.as_bytes().get(self.at + length).is_some_and(|&next| is_in_word(next.into())) {
                self.at += length;
                return Ok(Some(value));
            }
        }
        let value = match self.word() {
            "true" => Some(1.0),
            "false" => Some(0.0),
            "null" => None,
            _ => return Err(self.unexpected("a number or an array")),
        };
        self.at += self.word().len();
        Ok(value)
    }

    fn word(&self) -> &'a str {
        self.text[self.at..].split(|c| !is_in_word(c)).next().unwrap_or_default()
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        let bytes = self.text.as_bytes();
        while bytes.get(self.at)?.is_ascii_whitespace() {
            self.at += 1;
        }
        Some(bytes[self.at])
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, byte: u8, expected: &str) -> Result<(), DataError> {
        if self.eat(byte) { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    #[cold]
    fn unexpected(&self, expected: &str) -> DataError {
        let found = match (self.word(), self.text[self.at..].chars().next()) {
            (_, None) => "the end of the file".into(),
            ("", Some(symbol)) if symbol.is_ascii_graphic() => format!("`{symbol}`"),
            ("", Some(symbol)) => format!("`{}` (U+{:04X})", symbol.escape_debug(), u32::from(symbol)),
            (word, _) => format!("`{}`", excerpt(word)),
        };
        self.error_at(self.at, format!("expected {expected}, but found {found}"))
    }

    #[cold]
    fn error_at(&self, offset: usize, message: String) -> DataError {
        let before = &self.text[..offset];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        DataError { message, line: before.matches('\n').count() + 1, column }
    }
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '+' | '-' | '_')
}

fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// An array being read. Its first element at each depth fixes the shape that the others must have.
struct Variable<'a> {
    name: &'a str,
    values: Vec<f64>,
    /// A length is known once the first array at its depth has closed.
    dims: Vec<Option<usize>>,
    /// The indices, from 1, of the element being read.
    path: Vec<usize>,
    fault: Option<Malformed>,
    /// If its elements are tuples, each member as a list with one entry for each of them.
    members: BTreeMap<u16, Variable<'a>>,
    /// How deeply it lies in another variable.
    depth: usize,
}

impl<'a> Variable<'a> {
    fn new(name: &'a str) -> Self {
        Self {
            name,
            values: Vec::new(),
            dims: Vec::new(),
            path: Vec::new(),
            fault: None,
            members: BTreeMap::new(),
            depth: 0,
        }
    }

    fn member(depth: usize) -> Self {
        let mut member = Self { depth, ..Self::new("") };
        member.open();
        member
    }

    fn open(&mut self) {
        if self.path.len() == self.dims.len() {
            if self.values.is_empty() {
                self.dims.push(None);
            } else {
                self.spoil(|| "is an array, but the elements before it are numbers".into());
            }
        }
        self.path.push(0);
    }

    fn advance(&mut self) {
        if let Some(index) = self.path.last_mut() {
            *index += 1;
        }
    }

    fn push(&mut self, value: f64) {
        if self.path.len() == self.dims.len() {
            self.values.push(value);
        } else {
            self.spoil(|| "is a number, but the elements before it are arrays".into());
        }
    }

    fn close(&mut self) {
        let length = self.path.pop().unwrap_or_default();
        if let Some(dim) = self.dims.get_mut(self.path.len()) {
            let expected = *dim.get_or_insert(length);
            if length != expected {
                self.spoil(|| format!("has length {length}, but the arrays before it have length {expected}"));
            }
        }
    }

    /// Records the first fault, at the element being read.
    #[cold]
    fn spoil(&mut self, problem: impl FnOnce() -> String) {
        if self.fault.is_none() {
            self.fault = Some(Malformed { element: self.element(), problem: problem() });
        }
    }

    fn element(&self) -> String {
        let indices: Vec<_> = self.path.iter().skip(usize::from(self.depth > 0)).map(usize::to_string).collect();
        if indices.is_empty() { self.name.into() } else { format!("{}[{}]", self.name, indices.join(", ")) }
    }

    /// The variable, then any members, such as `t.2.1`. Their leading sizes are those of the arrays around them.
    fn finish_with_members(mut self, name: String) -> Vec<(String, Result<Array, Malformed>)> {
        let mut all = Vec::new();
        for (number, mut member) in std::mem::take(&mut self.members) {
            member.fault = self.fault.clone().or_else(|| {
                let problem = format!("lacks the member \"{number}\" in some entries");
                (member.path[0] != self.values.len()).then(|| Malformed { element: name.clone(), problem })
            });
            member.dims.splice(..1, self.dims.iter().copied());
            all.extend(member.finish_with_members(format!("{name}.{number}")));
        }
        if !all.is_empty() {
            self.fault.get_or_insert_with(|| Malformed { element: name.clone(), problem: OBJECT.into() });
        }
        all.insert(0, (name, self.finish()));
        all
    }

    fn finish(mut self) -> Result<Array, Malformed> {
        self.values.shrink_to_fit();
        self.fault
            .map_or_else(|| Ok(Array { dims: self.dims.into_iter().flatten().collect(), values: self.values }), Err)
    }
}
