//! Matches the data to its declarations.

use ppl_io::{Array, Data};
use ppl_ir::{Global, Interpreter, Report, Span, Stop};
use ppl_lower::{Lowered, Variable};

/// How alike two names must be for one to be suggested for the other.
const LEAST_SIMILARITY: f64 = 0.5;

pub fn read(lowered: &Lowered, data: Data) -> Result<Vec<Global>, Report> {
    read_or(lowered, data, &mut |_, _| None)
}

/// Adds to `data` what `fill` gives, by number and length, for each variable that it lacks. Gives their numbers.
pub fn complete(
    lowered: &Lowered,
    data: &mut Data,
    fill: impl Fn(usize, usize) -> Option<Vec<f64>>,
) -> Result<Vec<usize>, Report> {
    let mut filled = Vec::new();
    let outcome = read_or(lowered, data.clone(), &mut |number, sizes| {
        let length = sizes.iter().try_fold(1usize, |length, &size| length.checked_mul(size));
        let array =
            Array { dims: sizes.to_vec(), values: fill(number, length.filter(|&it| it <= ppl_io::MAX_VALUES)?)? };
        data.insert(&lowered.data[number].name, array.clone());
        filled.push(number);
        Some(array)
    });
    outcome.map(|_| filled)
}

type Fallback<'a> = &'a mut dyn FnMut(usize, &[usize]) -> Option<Array>;

fn read_or(lowered: &Lowered, mut data: Data, fallback: Fallback) -> Result<Vec<Global>, Report> {
    let mut supply = |number: u32, sizes: &[usize]| {
        let variable = &lowered.data[number as usize];
        let values = match data.take(&variable.name) {
            Some(Ok(array)) => fit(variable, sizes, array),
            Some(Err(malformed)) => Err(malformed.to_string()),
            None if sizes.contains(&0) => Ok(Vec::new()),
            None if let Some(array) = fallback(number as usize, sizes) => fit(variable, sizes, array),
            None => Err(missing(&variable.name, &lowered.data, &data)),
        };
        let span = Span { start: variable.span.start, end: variable.span.end };
        values.map_err(|message| Report::new(Stop::Fatal, message, Some(span)))
    };
    let mut interpreter = Interpreter::new(&lowered.module, Vec::new()).with_inputs(&mut supply);
    interpreter.run(lowered.read_data, &[], &mut [])?;
    Ok(interpreter.into_globals())
}

fn fit(variable: &Variable, sizes: &[usize], array: Array) -> Result<Vec<f64>, String> {
    let name = &variable.name;
    if !array.has_shape(sizes) {
        let advice = match (sizes, &array.dims[..]) {
            ([rows, columns], [first, second]) if (rows, columns) == (second, first) => "\nlist it row by row",
            _ => "",
        };
        let (declared, given) = (shape(sizes), shape(&array.dims));
        return Err(format!("`{name}` is declared as {declared}, but the data has {given}{advice}"));
    }
    let mut values = array.values;
    if variable.is_int {
        for (position, value) in values.iter_mut().enumerate() {
            let int = f64::from(*value as i32);
            if int != *value {
                let problem = if value.fract() == 0.0 { "fit in a 32-bit int" } else { "be an int" };
                let element = element(name, sizes, position);
                return Err(format!("`{element}` must {problem}, but it is {value:?}"));
            }
            // An int is never `-0.0`.
            *value = int;
        }
    }
    Ok(values)
}

fn missing(name: &str, declared: &[Variable], data: &Data) -> String {
    let name = name.strip_suffix(".real").unwrap_or(name);
    if let Some((tuple, _)) = name.rsplit_once('.') {
        return format!("the data has no `{name}`\ngive each tuple of `{tuple}` as {{\"1\": ..., \"2\": ...}}");
    }
    let undeclared = data.names().filter(|&other| declared.iter().all(|variable| variable.name != other));
    let similarity = |other: &str| strsim::normalized_damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    let scored = undeclared.filter(|other| other.len() <= 2 * name.len()).map(|other| (similarity(other), other));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, near)) if score >= LEAST_SIMILARITY => {
            format!("the data has no `{name}`\nit has `{near}`, which the model does not declare")
        }
        _ => format!("the data has no `{name}`"),
    }
}

fn shape(sizes: &[usize]) -> String {
    match sizes {
        [] => "a single number".into(),
        [1] => "a list of 1 value".into(),
        _ => format!("{} values", sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(" x ")),
    }
}

/// Such as `y[2, 3]`, from a row-major position.
fn element(name: &str, sizes: &[usize], mut position: usize) -> String {
    let mut indices = Vec::new();
    for size in sizes.iter().rev() {
        indices.insert(0, (position % size + 1).to_string());
        position /= size;
    }
    if indices.is_empty() { name.into() } else { format!("{name}[{}]", indices.join(", ")) }
}
