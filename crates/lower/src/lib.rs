//! Lowers a checked program to the IR.
//!
//! A value becomes a scalar register or a strided view of a flat buffer. Calls are inlined, vectorised calls become
//! loops, jumps become structure, and every index, size and domain gets its check.

mod blocks;
mod call;
mod containers;
mod declare;
mod density;
mod emit;
mod expr;
mod facts;
mod function;
mod higher_order;
mod index;
mod inverse;
mod jumps;
mod layout;
mod message;
mod parameters;
mod parts;
mod prune;
mod solve;
mod source;
mod stmt;
mod view;
mod workflow;

use ppl_check::tree::{self, Companions, VariableId};
use ppl_grammar::{Diagnostic, Sources, Span};
use ppl_ir::{Buffer, Builder, Function, FunctionId, GlobalId, Module, Reg, Var};
use rustc_hash::{FxHashMap, FxHashSet};

pub use crate::density::IMPOSSIBLE;
use crate::facts::Facts;
use crate::function::{Frame, Subroutine, Wrapper};
use crate::view::Value;
pub use crate::workflow::QUERY_AXES;

/// The deepest nesting of blocks, counting inlined calls and what follows each early `return`.
pub const MAX_NESTING: usize = 2_000;

const ENTRY_POINTS: u32 = 4;

/// The name of the flat density that [`Form::Saved`] gives to each bounded element of a parameter.
pub const BOUNDS: &str = "bounds__";

/// Every form has the same globals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Fitting,
    /// The same, with regions for summaries and for the rows of GLMs.
    Labelled,
    /// That, with no transforms: a position is the parameters' columns of a draw.
    Saved,
}

pub fn lower(program: &tree::Program, sources: &Sources, form: Form) -> Result<Lowered, Diagnostic> {
    lower_with(program, sources, form, |lowerer| {
        lowerer.outputs();
        Ok(())
    })
}

/// `outputs` is `(values, position, reached)`. `values` holds the parameters that are given, each by rows. It writes
/// their coordinates in `position`, and the values that those lead to in `reached`.
pub fn lower_inverse(program: &tree::Program, sources: &Sources, is_given: &[bool]) -> Result<Lowered, Diagnostic> {
    lower_with(program, sources, Form::Fitting, |lowerer| lowerer.inverse(is_given))
}

/// `outputs` is `(row, predictions, sizes, out)`, for every column of a draw and each replica by rows. `sizes[0]` is
/// the room in `out`. After it come [`QUERY_AXES`] places for each expression, whose values go by rows if they fit.
pub fn lower_query(program: &tree::Program, sources: &Sources) -> Result<Lowered, Diagnostic> {
    lower_with(program, sources, Form::Fitting, |lowerer| {
        lowerer.query(lowerer.program.query.as_ref().expect("the program was checked with a query"));
        Ok(())
    })
}

fn lower_with(
    program: &tree::Program,
    sources: &Sources,
    form: Form,
    outputs: impl FnOnce(&mut Lowerer<'_>) -> Result<(), Diagnostic>,
) -> Result<Lowered, Diagnostic> {
    let mut shared = Shared { form, ..Shared::new(program) };
    let mut module = Module::default();

    let mut lowerer = Lowerer::new(program, sources, &mut shared, "read_data", false);
    let data = lowerer.read_data();
    let read_data = module.add(lowerer.finish());

    let mut lowerer = Lowerer::new(program, sources, &mut shared, "transform_data", false);
    let (variables, dimension) = lowerer.transform_data();
    let transform_data = module.add(lowerer.finish());

    let mut lowerer = Lowerer::new(program, sources, &mut shared, "log_density", true);
    lowerer.log_density();
    let log_density = module.add(lowerer.finish());

    let mut lowerer = Lowerer::new(program, sources, &mut shared, "outputs", false);
    outputs(&mut lowerer)?;
    let mut wrap = |&(density, companions): &(tree::FunctionId, Companions<_>)| {
        (density.0, companions.map(|function| lowerer.wrapped(function, Wrapper::Companion(density))))
    };
    let companions = program.companions.iter().filter(|_| form == Form::Saved).map(&mut wrap).collect();
    let outputs = module.add(lowerer.finish());

    while let Some(&subroutine) = shared.subroutines.get(module.functions.len() - ENTRY_POINTS as usize) {
        let name = &program.functions[subroutine.function.0 as usize].name;
        let mut lowerer = Lowerer::new(program, sources, &mut shared, name, subroutine.has_factors);
        lowerer.subroutine(subroutine);
        module.add(lowerer.finish());
    }

    if let Some(span) = shared.too_deep {
        return Err(Diagnostic::new(format!("statements are nested more than {MAX_NESTING} deep"))
            .at(span, "the limit is reached here")
            .help("what follows a conditional `return`, `break` or `continue` counts as nested in it"));
    }
    let constants = shared.globals.constants(program);
    Ok(Lowered {
        module,
        read_data,
        transform_data,
        log_density,
        outputs,
        data,
        constants,
        variables,
        dimension,
        companions,
    })
}

#[derive(Clone, Debug)]
pub struct Lowered {
    pub module: Module,
    /// `()`: defines and checks the data's globals. Only the interpreter can run it.
    pub read_data: FunctionId,
    /// `()`: defines the globals of the transformed data, the sizes of `variables`, and `dimension`.
    pub transform_data: FunctionId,
    /// `(position, out)`: writes the log density to `out[0]`.
    pub log_density: FunctionId,
    /// `(position, out)`: writes each of `variables` in turn, first index fastest.
    pub outputs: FunctionId,
    /// Numbered as in `Stmt::Input`, with each innermost part on its own.
    pub data: Vec<Variable>,
    /// The same, then the transformed data.
    pub constants: Vec<Constant>,
    /// The parameters, transformed parameters and generated quantities.
    pub variables: Vec<Variable>,
    /// The number of unconstrained values.
    pub dimension: GlobalId,
    /// By the `function` of a density's region. Each is `(record, out)`, where the record holds the variate and the
    /// arguments, each as its sizes and then its elements by rows.
    pub companions: FxHashMap<u32, Companions<FunctionId>>,
}

/// A variable of the data or the transformed data, and the global that holds it by rows.
#[derive(Clone, Debug)]
pub struct Constant {
    pub name: String,
    pub is_int: bool,
    pub span: Span,
    pub sizes: Vec<GlobalId>,
    pub global: GlobalId,
}

/// A variable at the top level of its block.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub is_int: bool,
    pub role: Role,
    /// Its declaration.
    pub span: Span,
    pub sizes: Vec<GlobalId>,
    /// The members of a tuple, or the real and imaginary parts. Their sizes start with these.
    pub parts: Vec<Variable>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Data,
    /// `length` is its number of unconstrained values.
    Parameter {
        length: GlobalId,
    },
    Transformed,
    Generated,
}

/// What the functions of one module have in common.
#[derive(Default)]
struct Shared {
    form: Form,
    /// The variables that some statement assigns to.
    assigned: FxHashSet<VariableId>,
    globals: blocks::Globals,
    /// The functions that follow the entry points.
    subroutines: Vec<Subroutine>,
    subroutine_ids: FxHashMap<Subroutine, FunctionId>,
    systems: Vec<solve::System>,
    too_deep: Option<Span>,
    /// The source of the user's functions, counted each time that it has been inlined.
    inlined_bytes: usize,
}

impl Shared {
    fn new(program: &tree::Program) -> Self {
        let mut assigned = FxHashSet::default();
        let blocks =
            [&program.transformed_data, &program.transformed_parameters, &program.model, &program.generated_quantities];
        for block in blocks.into_iter().chain(program.functions.iter().map(|function| &function.body)) {
            stmt::collect_assigned(block, &mut assigned);
        }
        Self { assigned, ..Self::default() }
    }
}

/// Builds one function of the module.
struct Lowerer<'p> {
    program: &'p tree::Program,
    sources: &'p Sources,
    shared: &'p mut Shared,
    builder: Builder,
    facts: Facts,
    frame: Frame<'p>,
    /// The functions being inlined, outermost first.
    inlining: Vec<tree::FunctionId>,
    /// The user's open `for` loops, each with its counter less one.
    counters: Vec<(VariableId, Reg)>,
    /// Buffers that may refer to the same reals as any other.
    aliases: FxHashSet<Buffer>,
    /// What holds each global that this function has read.
    loaded: Vec<Var>,
    /// The registers whose values are also in globals.
    published: FxHashMap<Reg, GlobalId>,
    /// Whether the log density is wanted.
    has_factors: bool,
    nesting: usize,
}

impl<'p> Lowerer<'p> {
    fn new(
        program: &'p tree::Program,
        sources: &'p Sources,
        shared: &'p mut Shared,
        name: &str,
        has_factors: bool,
    ) -> Self {
        Self {
            program,
            sources,
            shared,
            builder: Builder::new(name),
            facts: Facts::default(),
            frame: Frame::default(),
            inlining: Vec::new(),
            counters: Vec::new(),
            aliases: FxHashSet::default(),
            loaded: Vec::new(),
            published: FxHashMap::default(),
            has_factors,
            nesting: 0,
        }
    }

    fn finish(self) -> Function {
        let mut function = self.builder.finish();
        prune::prune(&mut function);
        function
    }

    fn variable(&self, id: VariableId) -> &'p tree::Variable {
        &self.program.variables[id.0 as usize]
    }

    fn function(&self, id: tree::FunctionId) -> &'p tree::Function {
        &self.program.functions[id.0 as usize]
    }

    fn bind(&mut self, id: VariableId, value: Value) {
        self.frame.variables.insert(id, value);
    }

    fn bound(&self, id: VariableId) -> Value {
        self.frame.variables[&id].clone()
    }
}
