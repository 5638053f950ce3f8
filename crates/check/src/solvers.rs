//! Calls of the solvers for ODEs, roots and integrals.

use std::rc::Rc;

use ppl_grammar::{Span, ast};
use ppl_solve::Method;

use crate::Checker;
use crate::calls::is_pure;
use crate::error::Fault;
use crate::signature::{Origin, Parameter, Signature, Suffix, Takes};
use crate::tree::{Call, Callee, Expr, ExprKind, FunctionId, Mapping, Solver, Type};

/// A name, whether it must be data, and a type with its array dimensions.
type Formal = (&'static str, bool, Type, usize);

static ODE: [Formal; 3] = [
    ("initial_state", false, Type::Vector, 0),
    ("initial_time", false, Type::Real, 0),
    ("times", false, Type::Real, 1),
];
static OLD_ODE: [Formal; 3] =
    [("initial_state", false, Type::Real, 1), ("initial_time", false, Type::Real, 0), ("times", false, Type::Real, 1)];
static GUESS: [Formal; 1] = [("guess", false, Type::Vector, 0)];
static LIMITS: [Formal; 2] = [("lower_limit", false, Type::Real, 0), ("upper_limit", false, Type::Real, 0)];

static ODE_CONTROLS: [&str; 3] = ["relative_tolerance", "absolute_tolerance", "max_steps"];
static ROOT_CONTROLS: [&str; 3] = ["step_tolerance", "function_tolerance", "max_steps"];
static ADJOINT_CONTROLS: [Formal; 11] = [
    ("relative_tolerance_forward", true, Type::Real, 0),
    ("absolute_tolerance_forward", true, Type::Vector, 0),
    ("relative_tolerance_backward", true, Type::Real, 0),
    ("absolute_tolerance_backward", true, Type::Vector, 0),
    ("relative_tolerance_quadrature", true, Type::Real, 0),
    ("absolute_tolerance_quadrature", true, Type::Real, 0),
    ("max_steps", true, Type::Int, 0),
    ("steps_between_checkpoints", true, Type::Int, 0),
    ("interpolation", true, Type::Int, 0),
    ("solver_forward", true, Type::Int, 0),
    ("solver_backward", true, Type::Int, 0),
];

/// What follows the problem in a call.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Any arguments for the function.
    Variadic,
    /// Three controls, then the same.
    Controlled,
    Adjoint,
    /// `theta, x_r, x_i`, and then this many controls or none.
    Fixed(usize),
}

const EXPLICIT: [f64; 3] = [1e-6, 1e-6, 1e6];
const IMPLICIT: [f64; 3] = [1e-10, 1e-10, 1e8];

/// Each with its default controls.
static SOLVERS: [(&str, Method, Style, [f64; 3]); 20] = [
    ("ode_rk45", Method::RungeKutta, Style::Variadic, EXPLICIT),
    ("ode_rk45_tol", Method::RungeKutta, Style::Controlled, EXPLICIT),
    ("ode_ckrk", Method::RungeKuttaWithStops, Style::Variadic, EXPLICIT),
    ("ode_ckrk_tol", Method::RungeKuttaWithStops, Style::Controlled, EXPLICIT),
    ("ode_adams", Method::Stiff, Style::Variadic, IMPLICIT),
    ("ode_adams_tol", Method::Stiff, Style::Controlled, IMPLICIT),
    ("ode_bdf", Method::Stiff, Style::Variadic, IMPLICIT),
    ("ode_bdf_tol", Method::Stiff, Style::Controlled, IMPLICIT),
    ("ode_adjoint_tol_ctl", Method::Stiff, Style::Adjoint, IMPLICIT),
    ("integrate_ode", Method::RungeKutta, Style::Fixed(0), EXPLICIT),
    ("integrate_ode_rk45", Method::RungeKutta, Style::Fixed(3), EXPLICIT),
    ("integrate_ode_adams", Method::Stiff, Style::Fixed(3), IMPLICIT),
    ("integrate_ode_bdf", Method::Stiff, Style::Fixed(3), IMPLICIT),
    ("solve_newton", Method::Newton, Style::Variadic, [1e-3, 1e-6, 200.0]),
    ("solve_newton_tol", Method::Newton, Style::Controlled, [1e-3, 1e-6, 200.0]),
    ("solve_powell", Method::Dogleg, Style::Variadic, [1e-10, 1e-6, 200.0]),
    ("solve_powell_tol", Method::Dogleg, Style::Controlled, [1e-10, 1e-6, 200.0]),
    ("algebra_solver_newton", Method::Newton, Style::Fixed(3), [1e-3, 1e-6, 200.0]),
    ("algebra_solver", Method::Dogleg, Style::Fixed(3), [1e-10, 1e-6, 1000.0]),
    // The square root of the precision of a real.
    ("integrate_1d", Method::Quadrature, Style::Fixed(1), [1.0 / (1 << 26) as f64, 0.0, 15.0]),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    SOLVERS.iter().map(|row| row.0)
}

/// The family of a function or distribution of Stan's that ppl does not have.
pub fn left_out(name: &str) -> Option<&'static str> {
    let is_laplace = name.starts_with("laplace_marginal") || name.starts_with("laplace_latent");
    let dae = matches!(name, "dae" | "dae_tol").then_some("solver for differential-algebraic equations");
    dae.or(is_laplace.then_some("embedded Laplace approximation"))
}

/// The arguments of one call that are not passed on, and what its function must look like.
struct Form {
    problem: Vec<Parameter>,
    controls: Vec<Parameter>,
    /// The function's arguments that the solver supplies, and those that a fixed style passes on.
    supplied: Vec<Parameter>,
    fixed: Vec<Parameter>,
    gives: Type,
    result: Type,
}

impl Checker {
    /// `call` is of one of the [`names`].
    pub(crate) fn solve(&mut self, call: &ast::Call, span: Span) -> Option<Expr> {
        let &(name, method, style, defaults) = SOLVERS.iter().find(|row| row.0 == call.name.text)?;
        let form = Form::new(method, style, call.arguments.len());
        let written = form.written(name);
        let (expected, found) = (written.parameters.len(), call.arguments.len().saturating_sub(1));
        let usage = written.to_string().replacen('(', "(function f, ", 1);
        let usage = if form.fixed.is_empty() { usage.replace(')', ", ...)") } else { usage };
        if call.has_bar {
            self.report(call.name.span, Fault::UnexpectedBar(name.into()));
        }
        if found < expected || found > expected && !form.fixed.is_empty() {
            let (expected, found) = (expected + 1, call.arguments.len());
            return self.fail(span, Fault::ArgumentCount { name: name.into(), expected, found, nearest: usage });
        }
        let mut arguments = self.all(&call.arguments[1..], Self::expression)?;
        self.all(
            written.parameters.iter().zip(&arguments).collect::<Vec<_>>().iter(),
            |checker, (formal, argument)| checker.solver_argument(name, formal, argument, &usage),
        )?;

        let mut passed = arguments.split_off(form.problem.len());
        let first_control = form.fixed.len();
        arguments.extend(passed.drain(first_control..first_control + form.controls.len()));
        let default = |&value| Expr { kind: ExprKind::Real(value), ty: Type::Real, span };
        arguments.extend(defaults.iter().skip(form.controls.len()).map(default));
        let function = self.system(name, &form, &call.arguments[0], &passed, span)?;
        let (problem, controls) = (form.problem.len(), arguments.len() - form.problem.len());
        arguments.extend(passed);
        let callee = Callee::Solve(Solver { name, method, function, problem, controls });
        let call = Call { callee, arguments, mapping: Mapping::Once, span };
        Some(Expr { kind: ExprKind::Call(call), ty: form.result, span })
    }

    fn solver_argument(&mut self, name: &str, formal: &Parameter, argument: &Expr, usage: &str) -> Option<()> {
        let (name, usage) = (name.to_owned(), usage.to_owned());
        if !formal.ty.accepts(&argument.ty) {
            let (expected, found) = (format!("`{}`", formal.ty), argument.ty.clone());
            let role = format!("the argument `{}`", formal.name);
            return self
                .fail(argument.span, Fault::ArgumentType { name, argument: role, expected, found, nearest: usage });
        }
        match self.varying_part(argument).filter(|_| formal.data_only) {
            Some(part) => self.fail(part, Fault::NotData { name, signature: usage }),
            None => Some(()),
        }
    }

    /// The overload of the user's function that the solver is to call.
    fn system(
        &mut self,
        solver: &str,
        form: &Form,
        written: &ast::Expr,
        passed: &[Expr],
        span: Span,
    ) -> Option<FunctionId> {
        let fault = || Fault::SolverFunction { solver: solver.into(), signature: form.function(passed).to_string() };
        let ast::ExprKind::Variable(text) = &written.kind else { return self.fail(written.span, fault()) };
        let mut overloads = self.overloads(text, &[]);
        if overloads.is_empty() && self.binding(text).is_none() {
            return self.unknown_function(&ast::Name { text: text.clone(), span: written.span });
        }
        overloads.retain(|signature: &Rc<Signature>| form.suits(signature));
        if self.faulty_functions.contains(text) {
            return None;
        } else if overloads.is_empty() || self.binding(text).is_some() {
            return self.fail(written.span, fault());
        }
        let stand_in = |formal: &Parameter| Expr { kind: ExprKind::Int(0), ty: formal.ty.clone(), span: written.span };
        let arguments: Vec<Expr> = form.supplied.iter().map(stand_in).chain(passed.iter().cloned()).collect();
        match self.choose(text, &overloads, &arguments, span)?.0.origin {
            Origin::User(Callee::Function(function)) => Some(function),
            _ => unreachable!("only the user's functions suit a solver"),
        }
    }
}

impl Form {
    /// `count` is that of the call's arguments.
    fn new(method: Method, style: Style, count: usize) -> Self {
        let (is_fixed, real) = (matches!(style, Style::Fixed(_)), |name| (name, false, Type::Real, 0));
        let state = |name| if is_fixed { (name, false, Type::Real, 1) } else { (name, false, Type::Vector, 0) };
        let (problem, names, supplied, theta): (&[Formal], _, _, _) = match method {
            Method::Quadrature => (&LIMITS, ODE_CONTROLS, vec![real("x"), real("xc")], state("theta")),
            Method::Newton | Method::Dogleg => {
                let vector = |name| (name, false, Type::Vector, 0);
                (&GUESS, ROOT_CONTROLS, vec![vector("y")], vector("theta"))
            }
            _ => (if is_fixed { &OLD_ODE } else { &ODE }, ODE_CONTROLS, vec![real("t"), state("y")], state("theta")),
        };
        let types = [Type::Real, Type::Real, if is_fixed { Type::Real } else { Type::Int }];
        let controls: Vec<Formal> = names.into_iter().zip(types).map(|(name, ty)| (name, true, ty, 0)).collect();
        let fixed = [theta, ("x_r", true, Type::Real, 1), ("x_i", true, Type::Int, 1)];
        let controls = match style {
            Style::Controlled => &controls[..],
            Style::Adjoint => &ADJOINT_CONTROLS,
            Style::Fixed(most) if count > 1 + problem.len() + fixed.len() => &controls[..most],
            _ => &[],
        };
        let [problem, controls, supplied, fixed] =
            [problem, controls, &supplied, if is_fixed { &fixed } else { &[] }].map(parameters);
        let gives = supplied[supplied.len() - 1].ty.clone();
        let result = gives.clone().in_arrays(usize::from(problem.len() == ODE.len()));
        Self { problem, controls, supplied, fixed, gives, result }
    }

    /// The solver's own signature, without the function and any variadic arguments.
    fn written(&self, name: &str) -> Signature {
        signature(name, [&self.problem[..], &self.fixed, &self.controls].concat(), &self.result)
    }

    /// The signature of a function that would suit.
    fn function(&self, passed: &[Expr]) -> Signature {
        let passed = passed.iter().map(|argument| Parameter::new(argument.ty.clone(), Takes::Plain));
        let rest = if self.fixed.is_empty() { passed.collect() } else { self.fixed.clone() };
        signature("f", [self.supplied.clone(), rest].concat(), &self.gives)
    }

    fn suits(&self, function: &Signature) -> bool {
        let required = self.supplied.len() + self.fixed.len();
        let mut pairs = self.supplied.iter().chain(&self.fixed).zip(&function.parameters);
        matches!(function.origin, Origin::User(_))
            && is_pure(&function.name)
            && !Suffix::of(&function.name).is_probability()
            && function.returns == self.gives
            && (function.parameters.len() == required || function.parameters.len() > required && self.fixed.is_empty())
            && pairs.all(|(wanted, formal)| wanted.ty == formal.ty && (wanted.data_only || !formal.data_only))
    }
}

fn parameters(formals: &[Formal]) -> Vec<Parameter> {
    let parameter = |(name, data_only, element, dimensions): &Formal| Parameter {
        name: (*name).into(),
        data_only: *data_only,
        ..Parameter::new(element.clone().in_arrays(*dimensions), Takes::Plain)
    };
    formals.iter().map(parameter).collect()
}

fn signature(name: &str, parameters: Vec<Parameter>, returns: &Type) -> Signature {
    Signature { name: name.into(), parameters, returns: returns.clone(), same: false, origin: Origin::Library(0) }
}
