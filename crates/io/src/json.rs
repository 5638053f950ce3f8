//! CmdStan's JSON, streamed into flat arrays. It allows bare `NaN` and `Infinity`, which serde_json refuses.

use std::collections::BTreeMap;

use crate::data::Variables;
use crate::scanner::{Scanner, excerpt, is_in_word};
use crate::{Array, DataError, Malformed};

const MAX_NESTING: usize = 100;

const OBJECT: &str = "is an object, not a number or an array";

/// Each member of a tuple repeats its name, so a long one would multiply the memory.
const MAX_TUPLE_NAME: usize = 256;

pub(crate) fn read_variables(scanner: &mut Scanner) -> Result<Variables, DataError> {
    let mut variables = Variables::new();
    scanner.expect(b'{', "`{`, to start an object of variables such as {\"N\": 2, \"y\": [0, 1]}")?;
    scanner.members(|scanner, name| {
        if variables.contains_key(&name) {
            scanner.at = scanner.at.saturating_sub(name.len() + 2);
            return Err(scanner.error(format!("`{}` is given twice", excerpt(&name))));
        }
        variables.extend(scanner.colon()?.variable(name)?);
        Ok(())
    })?;
    scanner.end().map(|()| variables)
}

/// One value on its own, under the name `name`.
pub(crate) fn read_value(scanner: &mut Scanner, name: &str) -> Result<Variables, DataError> {
    let variables = scanner.variable(name.into())?;
    scanner.end().map(|()| variables.into_iter().collect())
}

type Named = (String, Result<Array, Malformed>);

impl Scanner<'_> {
    fn variable(&mut self, name: String) -> Result<Vec<Named>, DataError> {
        let mut variable = Variable::new(&name);
        self.value(&mut variable)?;
        Ok(variable.finish_with_members(name.clone()))
    }

    fn value(&mut self, variable: &mut Variable) -> Result<(), DataError> {
        match self.peek() {
            Some(b'[' | b'{') if variable.depth + variable.path.len() >= MAX_NESTING => {
                return Err(self.error(format!("the nesting is deeper than {MAX_NESTING} levels")));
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
                self.members(|reader, key| reader.colon()?.tuple_member(variable, &key))?;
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

    /// Reads the rest of an object. `read` gets each key, and reads the colon and the value.
    fn members(&mut self, mut read: impl FnMut(&mut Self, String) -> Result<(), DataError>) -> Result<(), DataError> {
        if self.eat(b'}') {
            return Ok(());
        }
        loop {
            if self.peek() != Some(b'"') {
                return Err(self.unexpected("a name in double quotes"));
            }
            let name = self.string()?;
            read(self, name)?;
            if !self.eat(b',') {
                return self.expect(b'}', "`,` or `}`");
            }
        }
    }

    fn colon(&mut self) -> Result<&mut Self, DataError> {
        self.expect(b':', "`:`").map(|()| self)
    }

    fn end(&mut self) -> Result<(), DataError> {
        self.peek().map_or(Ok(()), |_| Err(self.unexpected("the end of the file")))
    }

    fn string(&mut self) -> Result<String, DataError> {
        let length = self.quoted_length()?;
        let string = serde_json::from_slice(&self.rest()[..length])
            .map_err(|_| self.error("this text is not UTF-8, or has a line break or a bad escape".into()))?;
        self.at += length;
        Ok(string)
    }

    /// A number, a truth value, or `None` for null.
    #[inline]
    fn literal(&mut self) -> Result<Option<f64>, DataError> {
        if let Some((value, length)) = self.number()?
            && !self.rest().get(length).is_some_and(|&next| is_in_word(next))
        {
            self.at += length;
            return Ok(Some(value));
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
