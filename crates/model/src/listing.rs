//! Lists a checked program, with the library functions that it reaches. Every operator is shown as the call it became.

use ppl_check::tree::{Call, Callee, Constraint, Declaration, Expr, ExprKind, FunctionId, Index, Mapping, Printed};
use ppl_check::tree::{Program, Stmt, StmtKind, Type, VariableId};

pub fn list(program: &Program) -> String {
    let listing = Listing(program);
    let blocks = [
        ("data", &program.data),
        ("transformed data", &program.transformed_data),
        ("parameters", &program.parameters),
        ("transformed parameters", &program.transformed_parameters),
        ("model", &program.model),
        ("generated quantities", &program.generated_quantities),
    ];
    let blocks = blocks.into_iter().filter(|(_, body)| !body.is_empty()).map(|(name, body)| (name.to_owned(), body));
    let functions = program.functions.iter().map(|function| {
        let arguments = commas(&function.arguments, |argument| listing.typed(argument.variable));
        (format!("{} {}({arguments})", function.returns, function.name), &function.body)
    });
    blocks.chain(functions).map(|(heading, body)| format!("{heading} {}\n", listing.block(body, 0))).collect()
}

struct Listing<'p>(&'p Program);

impl Listing<'_> {
    fn block(&self, block: &[Stmt], depth: usize) -> String {
        let indent = "  ".repeat(depth);
        let lines: String = block.iter().map(|stmt| format!("{indent}  {}\n", self.stmt(stmt, depth + 1))).collect();
        format!("{{\n{lines}{indent}}}")
    }

    fn stmt(&self, stmt: &Stmt, depth: usize) -> String {
        let (expr, block) = (|expr| self.expr(expr), |body| self.block(body, depth));
        let printed = |items| {
            commas(items, |item| match item {
                Printed::Text(text) => format!("{text:?}"),
                Printed::Value(value) => self.expr(value),
            })
        };
        match &stmt.kind {
            StmtKind::Declare(declaration) => self.declaration(declaration),
            StmtKind::Assign { place, value } => format!("{} = {};", expr(place), expr(value)),
            StmtKind::Target(value) => format!("target += {};", expr(value)),
            StmtKind::Jacobian(value) => format!("jacobian += {};", expr(value)),
            StmtKind::Tilde { density, truncation: None } => format!("~ {};", self.call(density)),
            StmtKind::Tilde { density, truncation: Some(by) } => {
                format!("~ {} T[{}, {}];", self.call(density), self.optional(&by.lower), self.optional(&by.upper))
            }
            StmtKind::Call(call) => format!("{};", self.call(call)),
            StmtKind::If { condition, then, otherwise } if otherwise.is_empty() => {
                format!("if ({}) {}", expr(condition), block(then))
            }
            StmtKind::If { condition, then, otherwise } => {
                format!("if ({}) {} else {}", expr(condition), block(then), block(otherwise))
            }
            StmtKind::For { counter, first, last, body } => {
                format!("for ({} in {}:{}) {}", self.typed(*counter), expr(first), expr(last), block(body))
            }
            StmtKind::ForEach { element, container, body } => {
                format!("for ({} in {}) {}", self.typed(*element), expr(container), block(body))
            }
            StmtKind::While { condition, body } => format!("while ({}) {}", expr(condition), block(body)),
            StmtKind::Block(body) => block(body),
            StmtKind::Break => "break;".into(),
            StmtKind::Continue => "continue;".into(),
            StmtKind::Return(None) => "return;".into(),
            StmtKind::Return(Some(value)) => format!("return {};", expr(value)),
            StmtKind::Print(items) => format!("print({});", printed(items)),
            StmtKind::Reject(items) => format!("reject({});", printed(items)),
            StmtKind::FatalError(items) => format!("fatal_error({});", printed(items)),
        }
    }

    fn declaration(&self, declaration: &Declaration) -> String {
        let mut line = self.typed(declaration.variable);
        if !declaration.sizes.is_empty() {
            line += &format!("[{}]", commas(&declaration.sizes, |size| self.expr(size)));
        }
        let settings = |pairs: [(&str, &Option<Expr>); 2]| {
            let given =
                pairs.iter().filter_map(|(name, value)| Some(format!(" {name}={}", self.expr(value.as_ref()?))));
            given.collect::<String>()
        };
        line += &match &declaration.constraint {
            Constraint::None => String::new(),
            Constraint::Bounds { lower, upper } => settings([("lower", lower), ("upper", upper)]),
            Constraint::Affine { offset, multiplier } => settings([("offset", offset), ("multiplier", multiplier)]),
            Constraint::Structured { domain, .. } => format!(" where {}", self.function(domain.predicate)),
        };
        line.extend(declaration.transform.map(|transform| format!(" by {}", self.function(transform))));
        line.extend(declaration.value.iter().map(|value| format!(" = {}", self.expr(value))));
        line + ";"
    }

    fn expr(&self, expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Int(value) => value.to_string(),
            ExprKind::Real(value) => format!("{value:?}"),
            ExprKind::Variable(id) => self.0.variables[id.0 as usize].name.clone(),
            ExprKind::Call(call) => self.call(call),
            ExprKind::And(left, right) => format!("({} && {})", self.expr(left), self.expr(right)),
            ExprKind::Or(left, right) => format!("({} || {})", self.expr(left), self.expr(right)),
            ExprKind::Conditional { condition, then, otherwise } => {
                format!("({} ? {} : {})", self.expr(condition), self.expr(then), self.expr(otherwise))
            }
            ExprKind::Index { base, indices } => {
                let indices = commas(indices, |index| match index {
                    Index::Single(positions) | Index::Multiple(positions) => self.expr(positions),
                    Index::Range(first, last) => format!("{}:{}", self.optional(first), self.optional(last)),
                });
                format!("{}[{indices}]", self.expr(base))
            }
            ExprKind::Stack(items) => {
                let items = commas(items, |item| self.expr(item));
                if matches!(expr.ty, Type::Array(_)) { format!("{{{items}}}") } else { format!("[{items}]") }
            }
            ExprKind::Parts(parts) => format!("({})", commas(parts, |part| self.expr(part))),
            ExprKind::Part(whole, position) => format!("{}.{}", self.expr(whole), position + 1),
            ExprKind::Target => "target()".into(),
        }
    }

    fn call(&self, call: &Call) -> String {
        let name = match call.callee {
            Callee::Function(id) => self.function(id).into(),
            Callee::Primitive(primitive) => primitive.name.into(),
            Callee::Draw(draw) => draw.name.into(),
            Callee::Matrix(routine) => routine.name.into(),
            Callee::Intrinsic(intrinsic) => format!("{intrinsic:?}"),
            Callee::Solve(solver) => format!("{}<{}>", solver.name, self.function(solver.function)),
            Callee::MapRect(id) => format!("map_rect<{}>", self.function(id)),
            Callee::ReduceSum(id) => format!("reduce_sum<{}>", self.function(id)),
        };
        let mapping = match call.mapping {
            Mapping::Once => "",
            Mapping::Each => "each ",
            Mapping::Sum => "sum ",
            Mapping::ExpOfSum => "exp sum ",
        };
        format!("{mapping}{name}({})", commas(&call.arguments, |argument| self.expr(argument)))
    }

    fn optional(&self, expr: &Option<Expr>) -> String {
        expr.as_ref().map(|expr| self.expr(expr)).unwrap_or_default()
    }

    fn typed(&self, id: VariableId) -> String {
        let variable = &self.0.variables[id.0 as usize];
        format!("{} {}", variable.ty, variable.name)
    }

    fn function(&self, id: FunctionId) -> &str {
        &self.0.functions[id.0 as usize].name
    }
}

fn commas<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(", ")
}
