//! Calls: finding the overloads of a name, choosing one, and explaining why none fits.

use std::rc::Rc;

use ppl_grammar::{Span, ast, closest};

use crate::error::Fault;
use crate::scope::Effect;
use crate::signature::{Fit, Misfit, Origin, Signature, Suffix};
use crate::tree::{Call, Callee, Expr, ExprKind, FunctionId, Intrinsic, Mapping, Type};
use crate::{Checker, builtins, operators, solvers};

/// Functions that Stan has removed, with what to write instead.
const REMOVED: [(&str, &str); 7] = [
    ("increment_log_prob", "target += ...;"),
    ("get_lp", "target()"),
    ("if_else", "condition ? a : b"),
    ("fabs", "abs"),
    ("multiply_log", "lmultiply"),
    ("binomial_coefficient_log", "lchoose"),
    ("cov_exp_quad", "gp_exp_quad_cov"),
];

impl Checker {
    /// The call, whose type may be `void`.
    pub(crate) fn call(&mut self, call: &ast::Call, span: Span) -> Option<Expr> {
        let name = &call.name;
        if self.user_functions.contains_key(&name.text) {
            if self.binding(&name.text).is_some() && !self.context.in_library {
                return self.fail(name.span, Fault::HiddenFunction(name.text.clone()));
            }
        } else if is_reduce_sum(&name.text) {
            return self.reduce_sum(call, span);
        } else if name.text == "map_rect" {
            return self.map_rect(call, span);
        } else if solvers::names().any(|solver| solver == name.text) {
            return self.solve(call, span);
        } else if let Some(family) = solvers::left_out(&name.text) {
            return self.fail(name.span, Fault::LeftOut { name: name.text.clone(), family });
        }
        let arguments = self.all(&call.arguments, Self::expression);
        let types = arguments.as_deref().map(types_of).unwrap_or_default();
        let overloads = self.overloads(&name.text, &types);
        if let Some(operator) = operators::named(&name.text, call.arguments.len())
            && cheapest(&overloads, &types).is_empty()
        {
            return self.operation(operator, arguments?, span);
        }
        if overloads.is_empty() {
            return self.unknown_function(name);
        }
        self.check_suffix_rules(name);
        let is_probability = Suffix::of(&name.text).is_probability();
        if call.has_bar && !is_probability {
            self.report(name.span, Fault::UnexpectedBar(name.text.clone()));
        } else if !call.has_bar && is_probability && call.arguments.len() > 1 {
            self.report(call.arguments[0].span, Fault::MissingBar(name.text.clone()));
        }
        self.apply(&name.text, &overloads, arguments?, span)
    }

    fn check_suffix_rules(&mut self, name: &ast::Name) {
        let effect = match Suffix::of(&name.text) {
            Suffix::Rng if self.context.in_top_level_size => return self.report(name.span, Fault::RandomSize),
            Suffix::Rng => Effect::Draw,
            Suffix::Lp => Effect::UseTarget,
            Suffix::Jacobian => Effect::AddToJacobian,
            Suffix::Lupdf | Suffix::Lupmf => Effect::Unnormalised,
            _ => return,
        };
        self.require(effect, &name.text, name.span);
    }

    /// Everything that `name` may mean here. The library never sees the user's functions.
    pub(crate) fn overloads(&mut self, name: &str, arguments: &[Type]) -> Vec<Rc<Signature>> {
        let in_library = self.context.in_library;
        let mut overloads = match Suffix::split(name) {
            (stem, Suffix::Lupdf) => self.overloads(&Suffix::Lpdf.after(stem), arguments),
            (stem, Suffix::Lupmf) => self.overloads(&Suffix::Lpmf.after(stem), arguments),
            (stem, Suffix::Cdf) => self.standard_overloads(&Suffix::Lcdf.after(stem), arguments),
            _ if name.ends_with("__") && !in_library => Vec::new(),
            _ => self.standard_overloads(name, arguments),
        };
        overloads.extend(self.lifted_overload(name, arguments));
        overloads.extend(self.user_functions.get(name).filter(|_| !in_library).into_iter().flatten().cloned());
        overloads
    }

    pub(crate) fn is_function(&mut self, name: &str) -> bool {
        !self.overloads(name, &[]).is_empty()
    }

    /// Calls the overload that fits best.
    pub(crate) fn apply(
        &mut self,
        name: &str,
        overloads: &[Rc<Signature>],
        mut arguments: Vec<Expr>,
        span: Span,
    ) -> Option<Expr> {
        let (signature, Fit { mut mapping, result, .. }) = self.choose(name, overloads, &arguments, span)?;
        let callee = self.callee(signature);
        if Suffix::of(name) == Suffix::Cdf && Suffix::of(&signature.name) == Suffix::Lcdf {
            mapping = Mapping::ExpOfSum;
        }
        if matches!(callee, Callee::Intrinsic(Intrinsic::Minimum | Intrinsic::Maximum)) && !result.holds_ints() {
            arguments = arguments.into_iter().map(operators::to_real).collect();
        }
        Some(Expr { kind: ExprKind::Call(Call { callee, arguments, mapping, span }), ty: result, span })
    }

    pub(crate) fn callee(&mut self, signature: &Signature) -> Callee {
        match &signature.origin {
            Origin::User(callee) | Origin::Builtin(callee) => callee.clone(),
            Origin::Library(index) => Callee::Function(self.reach(*index)),
        }
    }

    /// The overload that fits `types` best, if it is written in the model language.
    pub(crate) fn function_for(&mut self, overloads: &[Rc<Signature>], types: &[Type]) -> Option<FunctionId> {
        match self.callee(cheapest(overloads, types).first()?.0) {
            Callee::Function(function) => Some(function),
            _ => None,
        }
    }

    /// A library function that the language itself relies on.
    pub(crate) fn standard_function(&mut self, name: &str, types: &[Type], span: Span) -> Option<FunctionId> {
        let overloads = self.standard_overloads(name, types);
        self.function_for(&overloads, types).or_else(|| self.fail(span, Fault::MissingFromLibrary(name.to_owned())))
    }

    pub(crate) fn choose<'a>(
        &mut self,
        name: &str,
        overloads: &'a [Rc<Signature>],
        arguments: &[Expr],
        span: Span,
    ) -> Option<(&'a Signature, Fit)> {
        if overloads.iter().any(|signature| self.faulty_functions.contains(&signature.name)) {
            return None;
        }
        let mut best = cheapest(overloads, &types_of(arguments));
        if let [(first, _), (second, _), ..] = &best[..] {
            let fault =
                Fault::Ambiguous { name: name.to_owned(), first: first.to_string(), second: second.to_string() };
            return self.fail(span, fault);
        }
        let Some((signature, fit)) = best.pop() else { return self.explain_misfit(name, overloads, arguments, span) };
        for (parameter, argument) in signature.parameters.iter().zip(arguments) {
            if parameter.data_only
                && !self.context.in_library
                && let Some(part) = self.varying_part(argument)
            {
                self.report(part, Fault::NotData { name: name.to_owned(), signature: signature.to_string() });
            }
        }
        Some((signature, fit))
    }

    fn explain_misfit<T>(
        &mut self,
        name: &str,
        overloads: &[Rc<Signature>],
        arguments: &[Expr],
        span: Span,
    ) -> Option<T> {
        let types = types_of(arguments);
        let misfits = overloads.iter().filter_map(|signature| Some((signature, signature.fit(&types).err()?)));
        let nearest = misfits.min_by_key(|(signature, Misfit(positions))| {
            let first = std::cmp::Reverse(positions.first().copied());
            (signature.parameters.len().abs_diff(types.len()), positions.len(), first)
        });
        let name = name.to_owned();
        let Some((signature, Misfit(positions))) = nearest else {
            return self.fail(span, Fault::MissingFromLibrary(name));
        };
        let (nearest, expected, found) = (signature.to_string(), signature.parameters.len(), types.len());
        let Some(&position) = positions.first().filter(|_| expected == found) else {
            // The variate of a `~` statement is not written among the arguments.
            let hidden = usize::from(Suffix::of(&name) == Suffix::None && signature.name != name);
            let (expected, found) = (expected - hidden, found - hidden);
            return self.fail(span, Fault::ArgumentCount { name, expected, found, nearest });
        };
        let argument = match signature.parameters[position].name.as_str() {
            "" => format!("argument {}", position + 1),
            word => format!("the argument `{word}`"),
        };
        let (expected, found) = (signature.expectation(position), types[position].clone());
        self.fail(arguments[position].span, Fault::ArgumentType { name, argument, expected, found, nearest })
    }

    pub(crate) fn unknown_function<T>(&mut self, name: &ast::Name) -> Option<T> {
        if self.has_enough_errors() || !self.faulty_functions.insert(name.text.clone()) {
            return None;
        }
        let text = name.text.as_str();
        if let Some((_, new_form)) = REMOVED.iter().find(|(removed, _)| *removed == text) {
            return self.fail(name.span, Fault::Removed { name: text.to_owned(), new_form: (*new_form).to_owned() });
        }
        let old_endings = [("_ccdf_log", "_lccdf"), ("_cdf_log", "_lcdf"), ("_log", "_lpdf"), ("_log", "_lpmf")];
        let mut renamed = old_endings.iter().filter_map(|(old, new)| Some([text.strip_suffix(old)?, new].concat()));
        if let Some(new_name) = renamed.find(|new_name| self.is_function(new_name)) {
            let fault = Fault::Removed { name: text.to_owned(), new_form: format!("{new_name}(y | ...)") };
            return self.fail(name.span, fault);
        }
        let (stem, suffix) = Suffix::split(text);
        let density = [Suffix::Lpdf, Suffix::Lpmf].map(|suffix| suffix.after(stem));
        let density = density.into_iter().find(|density| self.is_function(density));
        let help = match (density, closest(text, self.function_names())) {
            _ if self.binding(text).is_some() => format!("`{text}` is a variable; index it with `{text}[...]`"),
            (Some(density), _) if suffix == Suffix::None => format!("write `y ~ {stem}(...)` or `{density}(y | ...)`"),
            (Some(density), _) => format!("this distribution has `{density}`, but no `{}`", suffix.text()),
            (None, Some(similar)) => format!("did you mean `{similar}`?"),
            (None, None) => "define it in the `functions` block".to_owned(),
        };
        self.fail(name.span, Fault::UnknownFunction { name: text.to_owned(), help })
    }

    pub(crate) fn function_names(&self) -> impl Iterator<Item = &str> {
        let standard =
            ppl_stdlib::FUNCTIONS.iter().map(|function| function.name).chain(builtins::names()).chain(solvers::names());
        let public = standard.filter(|name| self.context.in_library || !name.ends_with("__"));
        self.user_functions.keys().map(String::as_str).chain(public.map(|name| -> &str { name }))
    }

    /// `reduce_sum(f, sliced, grainsize, shared...)` needs `real f(sliced, int first, int last, shared...)`.
    fn reduce_sum(&mut self, call: &ast::Call, span: Span) -> Option<Expr> {
        let [ast::Expr { kind: ast::ExprKind::Variable(name), span: name_span, .. }, sliced, grainsize, shared @ ..] =
            &call.arguments[..]
        else {
            return self.fail(span, Fault::ReduceSumForm);
        };
        let sliced = self.expect(sliced, "the sliced argument", "an array that is not complex", |ty| {
            ty.entry().is_some() && !ty.holds_complex()
        });
        let grainsize = self.int(grainsize, "the grain size");
        let shared = self.all(shared, Self::expression);
        let name = ast::Name { text: name.clone(), span: *name_span };
        let overloads = self.overloads(&name.text, &[]);
        if overloads.is_empty() {
            return self.unknown_function(&name);
        }
        // The grain size and a spare int stand in for the bounds.
        let bound = Expr { kind: ExprKind::Int(1), ty: Type::Int, span: name.span };
        let mut arguments = vec![sliced?, grainsize?, bound];
        arguments.extend(shared?);
        let (signature, fit) = self.choose(&name.text, &overloads, &arguments, span)?;

        let takes_bounds = signature.parameters[1..3].iter().all(|bound| bound.ty == Type::Int);
        let (Origin::User(Callee::Function(function)), Type::Real, true) =
            (&signature.origin, fit.result, is_pure(&name.text) && takes_bounds)
        else {
            return self.fail(name.span, Fault::ReduceSumForm);
        };
        self.check_suffix_rules(&name);
        arguments.remove(2);
        let call = Call { callee: Callee::ReduceSum(*function), arguments, mapping: Mapping::Once, span };
        Some(Expr { kind: ExprKind::Call(call), ty: Type::Real, span })
    }

    /// `map_rect(f, shared, parameters, reals, ints)` applies `f` to `shared` and to one entry of each array.
    fn map_rect(&mut self, call: &ast::Call, span: Span) -> Option<Expr> {
        let [ast::Expr { kind: ast::ExprKind::Variable(name), span: name_span, .. }, rest @ ..] = &call.arguments[..]
        else {
            return self.fail(span, Fault::MapRectForm);
        };
        let (name, arguments) = (ast::Name { text: name.clone(), span: *name_span }, self.all(rest, Self::expression)?);
        let array = |entry| Type::Array(Box::new(entry));
        let formals = [Type::Vector, Type::Vector, array(Type::Real), array(Type::Int)];
        let mapped = formals.iter().enumerate().map(|(i, ty)| if i == 0 { ty.clone() } else { array(ty.clone()) });
        if arguments.len() != formals.len() || !mapped.zip(&arguments).all(|(ty, argument)| ty.accepts(&argument.ty)) {
            return self.fail(span, Fault::MapRectForm);
        }
        if let Some(part) = self.varying_part(&arguments[2]).or_else(|| self.varying_choice(&arguments[3])) {
            let signature = "vector map_rect(f, vector, array[] vector, data array[,] real, data array[,] int)".into();
            self.report(part, Fault::NotData { name: call.name.text.clone(), signature });
        }
        let overloads = self.overloads(&name.text, &[]);
        if overloads.is_empty() {
            return self.unknown_function(&name);
        }
        let entries: Vec<Expr> =
            arguments.iter().zip(formals).map(|(argument, ty)| Expr { ty, ..argument.clone() }).collect();
        let (signature, fit) = self.choose(&name.text, &overloads, &entries, span)?;
        let (Origin::User(Callee::Function(function)), Type::Vector, true) =
            (&signature.origin, fit.result, is_pure(&name.text))
        else {
            return self.fail(name.span, Fault::MapRectForm);
        };
        let call = Call { callee: Callee::MapRect(*function), arguments, mapping: Mapping::Once, span };
        Some(Expr { kind: ExprKind::Call(call), ty: Type::Vector, span })
    }

    /// A condition on a parameter by which ints are chosen.
    fn varying_choice(&self, ints: &Expr) -> Option<Span> {
        match &ints.kind {
            ExprKind::Stack(items) => items.iter().find_map(|item| self.varying_choice(item)),
            ExprKind::Conditional { condition, .. } if let ExprKind::Call(test) = &condition.kind => {
                test.arguments.iter().find_map(|side| self.varying_part(side))
            }
            _ => None,
        }
    }
}

pub fn is_pure(name: &str) -> bool {
    !matches!(Suffix::of(name), Suffix::Rng | Suffix::Lp | Suffix::Jacobian)
}

pub fn is_reduce_sum(name: &str) -> bool {
    matches!(name, "reduce_sum" | "reduce_sum_static")
}

/// The overloads that fit at the least cost.
pub fn cheapest<'a>(overloads: &'a [Rc<Signature>], types: &[Type]) -> Vec<(&'a Signature, Fit)> {
    let mut fits: Vec<_> =
        overloads.iter().filter_map(|signature| Some((&**signature, signature.fit(types).ok()?))).collect();
    let least = fits.iter().map(|(_, fit)| fit.cost).min();
    fits.retain(|(_, fit)| Some(fit.cost) == least);
    fits
}

pub fn types_of(arguments: &[Expr]) -> Vec<Type> {
    arguments.iter().map(|argument| argument.ty.clone()).collect()
}
