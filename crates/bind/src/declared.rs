//! What the declarations say of each variable's shape.

use std::collections::HashSet;

use ppl_check::tree::{
    Call, Callee, Constraint, Declaration, Expr, ExprKind, Intrinsic, Program, Stmt, StmtKind, Type, VariableId,
};
use ppl_grammar::Span;
use ppl_io::Data;

pub struct Schema<'p> {
    pub data: Vec<Declared<'p>>,
    /// Parameters, transformed parameters and generated quantities.
    pub outputs: Vec<Declared<'p>>,
    program: &'p Program,
    /// The data and the transformed data.
    constants: HashSet<VariableId>,
    /// The variables that some declaration has as a size, or an array of ints as its upper bound.
    counters: HashSet<VariableId>,
    /// The names of the data, and of the tuples and complex variables that it is part of.
    names: HashSet<&'p str>,
}

pub struct Declared<'p> {
    pub id: VariableId,
    pub name: &'p str,
    pub span: Span,
    pub is_int: bool,
    pub sizes: Vec<Size>,
    pub lower: Size,
    pub upper: Size,
}

/// A size or a bound, as far as it can be solved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Fixed(i64),
    /// A variable plus a number.
    Of(VariableId, i64),
    Other,
}

impl<'p> Schema<'p> {
    pub fn of(program: &'p Program) -> Self {
        let constants = declarations(&program.data).chain(declarations(&program.transformed_data));
        let constants = constants.map(|(declaration, _)| declaration.variable).collect();
        let (data, outputs, counters, names) = Default::default();
        let mut schema = Self { data, outputs, program, constants, counters, names };
        let declared = |block: &[Stmt]| -> Vec<_> {
            declarations(block).map(|(declaration, span)| schema.declared(declaration, span)).collect()
        };
        let outputs = [&program.parameters, &program.transformed_parameters, &program.generated_quantities];
        (schema.data, schema.outputs) =
            (declared(&program.data), outputs.into_iter().flat_map(|block| declared(block)).collect());
        let sizes = schema.data.iter().chain(&schema.outputs).flat_map(|variable| &variable.sizes);
        let arrays = schema.data.iter().filter(|variable| variable.is_int && !variable.sizes.is_empty());
        let counters = sizes.chain(arrays.map(|variable| &variable.upper));
        schema.counters =
            counters.filter_map(|size| if let Size::Of(id, _) = size { Some(*id) } else { None }).collect();
        schema.names = schema.data.iter().flat_map(Declared::names).collect();
        schema
    }

    pub fn declares(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub fn name(&self, id: VariableId) -> &'p str {
        &self.program.variables[id.0 as usize].name
    }

    /// A scalar such as `N`, which is never a column or a code.
    pub fn is_counter(&self, variable: &Declared) -> bool {
        variable.sizes.is_empty() && self.counters.contains(&variable.id)
    }

    /// The variable, if it is a scalar of the data block.
    pub fn data_scalar(&self, id: VariableId) -> Option<&Declared<'p>> {
        self.data.iter().find(|variable| variable.id == id && variable.sizes.is_empty())
    }

    pub fn size(&self, expr: &Expr) -> Size {
        match &expr.kind {
            ExprKind::Int(value) => Size::Fixed((*value).into()),
            ExprKind::Variable(id) if expr.ty == Type::Int && self.constants.contains(id) => Size::Of(*id, 0),
            ExprKind::Call(Call { callee: Callee::Intrinsic(operator), arguments, .. }) => {
                match (operator, &arguments.iter().map(|argument| self.size(argument)).collect::<Vec<_>>()[..]) {
                    (Intrinsic::Negate, &[Size::Fixed(a)]) => Size::Fixed(-a),
                    (Intrinsic::Add, &[Size::Of(id, a), Size::Fixed(b)] | &[Size::Fixed(b), Size::Of(id, a)]) => {
                        Size::Of(id, a + b)
                    }
                    (Intrinsic::Subtract, &[Size::Of(id, a), Size::Fixed(b)]) => Size::Of(id, a - b),
                    _ => Size::Other,
                }
            }
            _ => Size::Other,
        }
    }

    fn declared(&self, declaration: &Declaration, span: Span) -> Declared<'p> {
        let variable = &self.program.variables[declaration.variable.0 as usize];
        let bound = |bound: &Option<Expr>| bound.as_ref().map_or(Size::Other, |bound| self.size(bound));
        let (lower, upper) = match &declaration.constraint {
            Constraint::Bounds { lower, upper } => (bound(lower), bound(upper)),
            _ => (Size::Other, Size::Other),
        };
        let (is_int, sizes) =
            (*variable.ty.element() == Type::Int, declaration.sizes.iter().map(|size| self.size(size)));
        Declared { id: declaration.variable, name: &variable.name, span, is_int, sizes: sizes.collect(), lower, upper }
    }
}

impl<'p> Declared<'p> {
    pub fn is_in(&self, data: &Data) -> bool {
        self.names().any(|name| data.get(name).is_some())
    }

    /// `t.2.real` may be given under that name, or as a part of `t.2` or of `t`.
    pub fn names(&self) -> impl Iterator<Item = &'p str> + use<'p> {
        std::iter::successors(Some(self.name), |name| Some(name.rsplit_once('.')?.0))
    }
}

fn declarations(block: &[Stmt]) -> impl Iterator<Item = (&Declaration, Span)> {
    block.iter().filter_map(|stmt| match &stmt.kind {
        StmtKind::Declare(declaration) => Some((&**declaration, stmt.span)),
        _ => None,
    })
}
