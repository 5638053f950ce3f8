//! The signatures of what Rust provides: intrinsics, primitives, draws and matrix routines.

use ppl_math::{DRAWS, MATRIX_ROUTINES, PRIMITIVES, SPECIAL_ROUTINES};

use crate::signature::{Origin, Parameter, Signature, Takes};
use crate::tree::Type::{Int, Matrix, Real, RowVector, Vector, Void};
use crate::tree::{Callee, Intrinsic, Type};

/// Name, intrinsic, arguments, result, and whether containers are mapped.
static SCALAR_INTRINSICS: &[(&str, Intrinsic, &[Type], Type, Takes)] = &[
    ("abs", Intrinsic::Abs, &[Int], Int, Takes::Plain),
    ("abs", Intrinsic::Abs, &[Real], Real, Takes::Plain),
    ("min", Intrinsic::Minimum, &[Int, Int], Int, Takes::Only),
    ("max", Intrinsic::Maximum, &[Int, Int], Int, Takes::Only),
    ("fmin", Intrinsic::Minimum, &[Real, Real], Real, Takes::Plain),
    ("fmax", Intrinsic::Maximum, &[Real, Real], Real, Takes::Plain),
    ("sqrt", Intrinsic::Sqrt, &[Real], Real, Takes::Plain),
    ("floor", Intrinsic::Floor, &[Real], Real, Takes::Plain),
    ("to_int", Intrinsic::ToInt, &[Real], Int, Takes::Plain),
    ("to_real__", Intrinsic::ToReal, &[Real], Real, Takes::Plain),
    ("is_nan", Intrinsic::IsNan, &[Real], Int, Takes::Only),
    ("is_finite__", Intrinsic::IsFinite, &[Real], Int, Takes::Only),
    ("detach__", Intrinsic::Detach, &[Real], Real, Takes::Plain),
    ("same_size__", Intrinsic::SameSize, &[Int, Int], Void, Takes::Only),
];

static CONTAINER_INTRINSICS: &[(&str, Intrinsic)] = &[
    ("transpose", Intrinsic::Transpose),
    ("get_real", Intrinsic::RealPart),
    ("get_imag", Intrinsic::ImaginaryPart),
    ("dims", Intrinsic::Dims),
    ("size", Intrinsic::Size),
    ("num_elements", Intrinsic::NumElements),
    ("rows", Intrinsic::Rows),
    ("cols", Intrinsic::Cols),
    ("rep_array", Intrinsic::RepArray),
    ("append_array", Intrinsic::AppendArray),
    ("head", Intrinsic::Head),
    ("tail", Intrinsic::Tail),
    ("segment", Intrinsic::Segment),
    ("reverse", Intrinsic::Reverse),
];

/// The overloads of `name`. An intrinsic on containers has endless ones, and gives that which suits `arguments` best.
pub fn signatures(name: &str, arguments: &[Type]) -> Vec<Signature> {
    let mut found = Vec::new();
    let mut add = |callee, types: Vec<Type>, returns, takes| {
        let data_only = matches!(callee, Callee::Intrinsic(Intrinsic::ToInt));
        let parameters = types.into_iter().map(|ty| Parameter { data_only, ..Parameter::new(ty, takes) }).collect();
        found.push(Signature { name: name.into(), parameters, returns, same: false, origin: Origin::Builtin(callee) });
    };
    for (_, intrinsic, types, returns, takes) in SCALAR_INTRINSICS.iter().filter(|row| row.0 == name) {
        add(Callee::Intrinsic(*intrinsic), types.to_vec(), returns.clone(), *takes);
    }
    if name == "to_complex" {
        add(Callee::Intrinsic(Intrinsic::ToComplex), vec![Real; 2], Real.complex_form(), Takes::Plain);
    }
    for &(_, intrinsic) in CONTAINER_INTRINSICS.iter().filter(|row| row.0 == name) {
        let (types, returns) = container_signature(intrinsic, arguments);
        add(Callee::Intrinsic(intrinsic), types, returns, Takes::Only);
    }
    for primitive in PRIMITIVES.iter().filter(|primitive| primitive.name == name) {
        add(Callee::Primitive(primitive), vec![Real; primitive.arity], Real, Takes::Plain);
    }
    for draw in DRAWS.iter().filter(|draw| draw.name == name) {
        add(Callee::Draw(draw), vec![Real; draw.arity], Real, Takes::Plain);
    }
    for routine in MATRIX_ROUTINES.iter().chain(SPECIAL_ROUTINES).filter(|routine| routine.name == name) {
        add(Callee::Matrix(routine), [vec![Matrix; routine.arity], vec![Int; 2]].concat(), Matrix, Takes::Only);
    }
    found
}

pub fn names() -> impl Iterator<Item = &'static str> {
    let intrinsics = SCALAR_INTRINSICS.iter().map(|row| row.0).chain(CONTAINER_INTRINSICS.iter().map(|row| row.0));
    intrinsics.chain(["to_complex"]).chain(PRIMITIVES.iter().map(|primitive| primitive.name))
}

fn container_signature(intrinsic: Intrinsic, arguments: &[Type]) -> (Vec<Type>, Type) {
    let first_if = |suits: fn(&Type) -> bool, otherwise: Type| {
        arguments.first().filter(|first| suits(first)).cloned().unwrap_or(otherwise)
    };
    let anything = first_if(|_| true, Real);
    let numbers = first_if(|ty| !ty.holds_tuples(), Real);
    let sequence = first_if(|ty| ty.real_form().is_vector() || ty.entry().is_some(), Vector);
    let matrix = first_if(|ty| ty.real_form().is_vector_or_matrix(), Matrix);
    match intrinsic {
        Intrinsic::Transpose => (vec![matrix.clone()], transposed(&matrix).unwrap_or(Matrix)),
        Intrinsic::RealPart | Intrinsic::ImaginaryPart => {
            (vec![numbers.complex_form()], numbers.real_form().promoted())
        }
        Intrinsic::Dims => (vec![numbers], Int.in_arrays(1)),
        Intrinsic::Size => (vec![first_if(|ty| !matches!(ty, Type::Tuple(_)), Real)], Int),
        Intrinsic::NumElements => (vec![first_if(|ty| ty.axes() > 0 && !ty.holds_tuples(), Vector)], Int),
        Intrinsic::Rows | Intrinsic::Cols => (vec![matrix], Int),
        Intrinsic::RepArray => {
            let dimensions = arguments.len().clamp(2, 4) - 1;
            ([vec![anything.clone()], vec![Int; dimensions]].concat(), anything.in_arrays(dimensions))
        }
        Intrinsic::AppendArray => {
            let first = first_if(|ty| ty.entry().is_some(), Real.in_arrays(1));
            let array = arguments.get(1).and_then(|second| first.common(second)).unwrap_or(first);
            (vec![array.clone(); 2], array)
        }
        Intrinsic::Head | Intrinsic::Tail => (vec![sequence.clone(), Int], sequence),
        Intrinsic::Segment => (vec![sequence.clone(), Int, Int], sequence),
        Intrinsic::Reverse => (vec![sequence.clone()], sequence),
        _ => unreachable!("{intrinsic:?} is not in the table of container intrinsics"),
    }
}

pub fn transposed(ty: &Type) -> Option<Type> {
    match ty {
        Vector => Some(RowVector),
        RowVector => Some(Vector),
        Matrix => Some(Matrix),
        Type::Complex(real) => Some(transposed(real)?.complex_form()),
        _ => None,
    }
}
