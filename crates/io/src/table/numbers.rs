//! Numbers as spreadsheets write them. A file has one decimal mark, which its cells must leave in no doubt.

use crate::{Column, FileError, excerpt};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

/// The number of a column, and of a cell in it.
type Place = (usize, usize);

pub(super) struct Numbers {
    declared: Option<Decimal>,
    /// Semicolons go with decimal commas, so that `1.234` may be a thousand and more.
    has_semicolons: bool,
    /// For each mark, the cell that best shows it to be the decimal one.
    witnesses: [Option<Witness>; 2],
    plain: String,
}

struct Witness {
    place: Place,
    text: String,
    /// Whether the mark could not be a separator of thousands there.
    is_certain: bool,
}

impl Numbers {
    pub fn new(declared: Option<Decimal>, has_semicolons: bool) -> Self {
        Self { declared, has_semicolons, witnesses: [None, None], plain: String::new() }
    }

    #[inline]
    pub fn parse(&mut self, cell: &[u8], place: Place) -> Option<f64> {
        if let Ok(number) = fast_float2::parse::<f64, _>(cell)
            && number.is_finite()
            && (self.is_certain(Decimal::Point) || !cell.contains(&b'.'))
        {
            return Some(number);
        }
        self.parse_dressed(str::from_utf8(cell).ok()?.trim(), place)
    }

    #[inline]
    fn is_certain(&self, decimal: Decimal) -> bool {
        self.declared == Some(decimal) || self.witnesses[decimal as usize].as_ref().is_some_and(|it| it.is_certain)
    }

    fn parse_dressed(&mut self, text: &str, place: Place) -> Option<f64> {
        let unsigned = text.strip_prefix(['-', '\u{2212}', '+']).unwrap_or(text);
        let sign = if unsigned.len() < text.len() && !text.starts_with('+') { -1.0 } else { 1.0 };
        if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.' || c == ',') {
            let words =
                [("true", 1.0), ("false", 0.0), ("nan", f64::NAN), ("inf", f64::INFINITY), ("infinity", f64::INFINITY)];
            return words.iter().find(|(word, _)| unsigned.eq_ignore_ascii_case(word)).map(|(_, value)| sign * value);
        }
        // A mark that repeats separates thousands.
        let last_mark = unsigned.bytes().rfind(|byte| matches!(byte, b'.' | b','));
        let shown = last_mark.map(|mark| match (mark, unsigned.bytes().filter(|&byte| byte == mark).count()) {
            (b'.', 1) | (b',', 2..) => Decimal::Point,
            _ => Decimal::Comma,
        });
        let mark = if self.declared.or(shown) == Some(Decimal::Comma) { ',' } else { '.' };
        let (whole, fraction) = unsigned.split_once(mark).unwrap_or((unsigned, ""));
        let mut groups = whole.split(['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}']);
        let leading = groups.next()?;
        self.plain.clear();
        self.plain.push_str(leading);
        for group in groups {
            if !could_be_thousands(leading, group) {
                return None;
            }
            self.plain.push_str(group);
        }
        if whole.len() < unsigned.len() {
            self.plain.extend([".", fraction]);
        }
        let number = fast_float2::parse::<f64, _>(&self.plain).ok().filter(|number| number.is_finite())?;
        if let Some(decimal) = shown.filter(|&decimal| self.declared.is_none() && !self.is_certain(decimal)) {
            let (witness, is_certain) = (&mut self.witnesses[decimal as usize], !could_be_thousands(whole, fraction));
            if is_certain || witness.is_none() {
                *witness = Some(Witness { place, text: excerpt(text), is_certain });
            }
        }
        Some(sign * number)
    }

    /// Fails unless every cell was read with the file's own mark. `column` gives the column of a number.
    pub fn settle(&self, column: impl Fn(usize) -> Column) -> Result<(), FileError> {
        let error = |witness: &Witness, problem: String| column(witness.place.0).error(witness.place.1, problem);
        let help = "say which mark is the decimal one, with --decimal point or --decimal comma";
        let ambiguous = |witness: &Witness, mark: &str| {
            let problem = format!("the {mark} in `{}` could mark decimals or thousands", witness.text);
            Err(error(witness, problem).help(help))
        };
        match &self.witnesses {
            [Some(point), Some(comma)] if point.is_certain && comma.is_certain => {
                let other = column(point.place.0).place(point.place.1);
                let problem = format!("`{}` has a decimal comma, but {other} has `{}`", comma.text, point.text);
                Err(error(comma, problem).help("write every number with the same decimal mark"))
            }
            [_, Some(comma)] if !comma.is_certain => ambiguous(comma, "comma"),
            [Some(point), comma] if !point.is_certain && (self.has_semicolons || comma.is_some()) => {
                ambiguous(point, "point")
            }
            _ => Ok(()),
        }
    }
}

fn could_be_thousands(leading: &str, group: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    (1..=3).contains(&leading.len())
        && !leading.starts_with('0')
        && group.len() == 3
        && is_digits(leading)
        && is_digits(group)
}
