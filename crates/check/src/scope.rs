//! Which variables are visible, and what the surrounding block or function allows.

use ppl_grammar::ast::{Block, Name};
use ppl_grammar::{Span, closest};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Checker;
use crate::error::Fault;
use crate::signature::Suffix;
use crate::tree::{Expr, ExprKind, Type, Variable, VariableId};

#[derive(Default)]
pub struct Scope {
    visible: FxHashMap<String, Binding>,
    /// The keys of `visible`, oldest first.
    order: Vec<String>,
    /// Where names that have gone out of scope were declared.
    expired: FxHashMap<String, Span>,
    /// Unknown names that have been reported once.
    unknown: FxHashSet<String>,
    /// The variables that may depend on a parameter.
    varying: FxHashSet<VariableId>,
    /// The variables that some expression has named so far.
    pub used: FxHashSet<VariableId>,
}

#[derive(Clone, Copy, Debug)]
pub struct Binding {
    /// `None` if the declaration's type was refused.
    pub variable: Option<VariableId>,
    pub block: Block,
    pub role: Role,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Declared,
    Counter,
    Argument { data_only: bool },
}

pub struct Context {
    pub block: Block,
    /// The suffix and the result of the enclosing function.
    pub function: Option<(Suffix, Type)>,
    pub in_library: bool,
    pub is_top_level: bool,
    pub in_loop: bool,
    pub in_top_level_size: bool,
}

impl Default for Context {
    fn default() -> Self {
        Self::in_block(Block::Functions)
    }
}

impl Context {
    pub fn in_block(block: Block) -> Self {
        Self { block, function: None, in_library: false, is_top_level: true, in_loop: false, in_top_level_size: false }
    }
}

/// Something that only certain blocks and functions may do.
#[derive(Clone, Copy, Debug)]
pub enum Effect {
    Draw,
    AddToTarget,
    UseTarget,
    AddToJacobian,
    Unnormalised,
}

impl Effect {
    fn places(self) -> (&'static [Block], &'static [Suffix]) {
        match self {
            Self::Draw => (&[Block::TransformedData, Block::GeneratedQuantities], &[Suffix::Rng]),
            Self::AddToTarget => (&[Block::Model], &[Suffix::Lp]),
            Self::UseTarget => (&[Block::TransformedParameters, Block::Model], &[Suffix::Lp]),
            Self::AddToJacobian => (&[Block::TransformedParameters], &[Suffix::Jacobian]),
            Self::Unnormalised => (&[Block::Model], &[Suffix::Lpdf, Suffix::Lpmf]),
        }
    }

    pub fn describe_places(self) -> String {
        let (blocks, suffixes) = self.places();
        let blocks: Vec<_> = blocks.iter().map(|block| format!("`{block}`")).collect();
        let suffixes: Vec<_> = suffixes.iter().map(|suffix| format!("`{}`", suffix.text())).collect();
        format!("in {}, and in functions whose names end in {}", blocks.join(" and "), suffixes.join(" or "))
    }
}

/// Words that the parser reads as names, but that a model may not declare.
const RESERVED: &str =
    "jacobian lower upper offset multiplier repeat until then true false typedef struct var export extern static auto";

impl Checker {
    pub(crate) fn scoped<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.order.len();
        let was_top_level = std::mem::replace(&mut self.context.is_top_level, false);
        let result = inside(self);
        self.context.is_top_level = was_top_level;
        for name in self.scope.order.drain(outer..) {
            self.scope.expired.extend(self.scope.visible.remove(&name).map(|binding| (name, binding.span)));
        }
        result
    }

    pub(crate) fn declare(&mut self, name: &Name, ty: Option<Type>, role: Role) -> Option<VariableId> {
        self.check_new_name(name);
        let block = self.context.block;
        let variable = ty.map(|ty| {
            let variable = self.add_variable(name.text.clone(), ty, name.span);
            if role == Role::Declared {
                self.add_parts(variable);
            }
            let is_data = matches!(block, Block::Data | Block::TransformedData);
            if !(is_data || role == Role::Argument { data_only: true }) {
                self.scope.varying.extend((variable.0..self.program.variables.len() as u32).map(VariableId));
            }
            variable
        });
        if let Some(first) = self.scope.visible.get_mut(&name.text) {
            // Later uses could mean either, so they are not checked.
            first.variable = None;
            let fault = Fault::Redeclared { name: name.text.clone(), first: first.span };
            return self.fail(name.span, fault);
        }
        self.scope.visible.insert(name.text.clone(), Binding { variable, block, role, span: name.span });
        self.scope.order.push(name.text.clone());
        variable
    }

    pub(crate) fn add_variable(&mut self, name: String, ty: Type, span: Span) -> VariableId {
        self.program.variables.push(Variable { name, ty, span, parts: Vec::new(), whole: None });
        VariableId(self.program.variables.len() as u32 - 1)
    }

    pub(crate) fn check_new_name(&mut self, name: &Name) {
        if self.context.in_library {
            return;
        }
        if name.text.ends_with("__") || RESERVED.split(' ').any(|word| word == name.text) {
            self.report(name.span, Fault::Reserved(name.text.clone()));
        } else if Suffix::of(&name.text).is_unnormalised() {
            self.report(name.span, Fault::UnnormalisedName(name.text.clone()));
        }
    }

    pub(crate) fn binding(&self, name: &str) -> Option<Binding> {
        self.scope.visible.get(name).copied()
    }

    pub(crate) fn variable(&mut self, name: &str, span: Span) -> Option<Expr> {
        let Some(binding) = self.binding(name) else { return self.unknown_variable(name, span) };
        let variable = binding.variable.filter(|_| !self.has_enough_errors())?;
        self.scope.used.insert(variable);
        if self.context.in_top_level_size && binding.block > Block::TransformedData {
            return self.fail(span, Fault::SizeNotData { name: name.to_owned(), block: binding.block });
        }
        Some(self.reference(variable, span))
    }

    fn unknown_variable(&mut self, name: &str, span: Span) -> Option<Expr> {
        if self.has_enough_errors() || !self.scope.unknown.insert(name.to_owned()) {
            return None;
        }
        let expired = self.scope.expired.get(name).copied();
        let help = if let Some(similar) = closest(name, self.scope.order.iter().map(String::as_str)) {
            format!("did you mean `{similar}`?")
        } else if expired.is_some() {
            "a local variable lasts only to the end of its braces; declare it further out".to_owned()
        } else if name == "lp__" {
            "add to the log density with `target +=`, and read it with `target()`".to_owned()
        } else if self.context.function.is_some() {
            "a function sees only its arguments and its own variables".to_owned()
        } else if self.is_function(name) {
            format!("declare it before this use, or call the function as `{name}(...)`")
        } else {
            "declare it before this use".to_owned()
        };
        self.fail(span, Fault::UnknownVariable { name: name.to_owned(), expired, help })
    }

    /// Reports `what` unless the surrounding block or function may have the effect.
    pub(crate) fn require(&mut self, effect: Effect, what: &str, span: Span) {
        let (blocks, suffixes) = effect.places();
        let Context { block, function, in_library, .. } = &self.context;
        let allowed = function.as_ref().map_or(blocks.contains(block), |(suffix, _)| suffixes.contains(suffix));
        if !allowed && !in_library {
            self.report(span, Fault::Misplaced { what: what.to_owned(), effect });
        }
    }

    /// A part of the expression through which its value may depend on a parameter. Ints count as data,
    /// and so does everything in generated quantities, where nothing is differentiated.
    pub(crate) fn varying_part(&self, expression: &Expr) -> Option<Span> {
        if expression.ty.is_discrete() || self.context.block == Block::GeneratedQuantities {
            return None;
        }
        match &expression.kind {
            ExprKind::Int(_) | ExprKind::Real(_) | ExprKind::And(..) | ExprKind::Or(..) => None,
            ExprKind::Target => Some(expression.span),
            ExprKind::Variable(variable) => self.scope.varying.contains(variable).then_some(expression.span),
            ExprKind::Call(call) => call.arguments.iter().find_map(|argument| self.varying_part(argument)),
            ExprKind::Stack(items) | ExprKind::Parts(items) => items.iter().find_map(|item| self.varying_part(item)),
            ExprKind::Conditional { then, otherwise, .. } => self.varying_part(then).or(self.varying_part(otherwise)),
            ExprKind::Index { base, .. } | ExprKind::Part(base, _) => self.varying_part(base),
        }
    }

    /// Lets the element of a loop over data count as data.
    pub(crate) fn inherit_constancy(&mut self, element: VariableId, container: &Expr) {
        if self.varying_part(container).is_none() {
            self.scope.varying.remove(&element);
        }
    }
}
