//! What both translators ask of Cranelift: operations on reals, memory, calls and loops.

use std::ops::{Deref, DerefMut};

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, F64X2, I64};
use cranelift_codegen::ir::{AbiParam, Block, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Type, Value};
use cranelift_frontend::FunctionBuilder;
use cranelift_jit::JITModule;
use cranelift_module::{FuncId, Module};
use ppl_ir::Op;
use ppl_math::Primitive;

/// Ints and addresses.
pub const WORD: Type = I64;

const MEMORY: MemFlagsData = MemFlagsData::new().with_notrap();

pub struct Emitter<'a> {
    builder: FunctionBuilder<'a>,
    module: &'a mut JITModule,
    pub parameters: Vec<Value>,
    has_fma: bool,
}

impl<'a> Deref for Emitter<'a> {
    type Target = FunctionBuilder<'a>;

    fn deref(&self) -> &Self::Target {
        &self.builder
    }
}

impl DerefMut for Emitter<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.builder
    }
}

impl<'a> Emitter<'a> {
    pub fn new(mut builder: FunctionBuilder<'a>, module: &'a mut JITModule) -> Self {
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        builder.seal_block(entry);
        Self {
            parameters: builder.block_params(entry).to_vec(),
            has_fma: module.isa().has_native_fma(),
            builder,
            module,
        }
    }

    pub fn finish(mut self) {
        self.builder.seal_all_blocks();
        self.builder.finalize(self.module.target_config());
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.func.dfg.value_type(value)
    }

    pub fn int(&mut self, value: i64) -> Value {
        self.ins().iconst(WORD, value)
    }

    pub fn address<T>(&mut self, pointer: *const T) -> Value {
        self.int(pointer.expose_provenance() as i64)
    }

    /// A real, or a pair of it.
    pub fn real(&mut self, ty: Type, value: f64) -> Value {
        if ty == F64 && value.to_bits() == 0 {
            return self.ins().f64const(value);
        }
        // A load from the constant pool is one instruction, where an immediate real is two.
        let pair = self.func.dfg.constants.insert([value.to_le_bytes(); 2].as_flattened().into());
        let pair = self.ins().vconst(F64X2, pair);
        if ty == F64 { self.ins().extractlane(pair, 0) } else { pair }
    }

    pub fn offset(&mut self, value: Value, by: i64) -> Value {
        if by == 0 { value } else { self.ins().iadd_imm_s(value, by) }
    }

    /// `base + (index << shift)`, in the form that becomes an addressing mode.
    pub fn element(&mut self, base: Value, index: Value, shift: i64) -> Value {
        let bytes = self.ins().ishl_imm_u(index, shift);
        self.ins().iadd(base, bytes)
    }

    pub fn load(&mut self, ty: Type, base: Value, offset: i64) -> Value {
        let (base, offset) = self.near(base, offset);
        self.ins().load(ty, MEMORY, base, offset)
    }

    pub fn load_u32(&mut self, base: Value, offset: i64) -> Value {
        let (base, offset) = self.near(base, offset);
        self.ins().uload32(MEMORY, base, offset)
    }

    pub fn store(&mut self, value: Value, base: Value, offset: i64) {
        let (base, offset) = self.near(base, offset);
        self.ins().store(MEMORY, value, base, offset);
    }

    fn near(&mut self, base: Value, offset: i64) -> (Value, i32) {
        i32::try_from(offset).map_or_else(|_| (self.offset(base, offset), 0), |offset| (base, offset))
    }

    /// The address of room on the stack for `words` words, which starts with `values`.
    pub fn spill(&mut self, values: &[Value], words: usize) -> Value {
        let slot = self.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8 * words as u32, 3));
        let address = self.ins().stack_addr(WORD, slot, 0);
        values.iter().zip(0..).for_each(|(&value, i)| self.store(value, address, 8 * i));
        address
    }

    /// Calls an `extern "C"` function whose parameters have the types of `arguments`.
    pub fn call(&mut self, function: *const (), arguments: &[Value], result: Option<Type>) -> Option<Value> {
        let mut signature = self.module.make_signature();
        signature.params.extend(arguments.iter().map(|&argument| AbiParam::new(self.type_of(argument))));
        signature.returns.extend(result.map(AbiParam::new));
        let (signature, callee) = (self.import_signature(signature), self.address(function));
        let call = self.ins().call_indirect(signature, callee, arguments);
        self.inst_results(call).first().copied()
    }

    pub fn call_for(&mut self, result: Type, function: *const (), arguments: &[Value]) -> Value {
        self.call(function, arguments, Some(result)).expect("the call has a result")
    }

    pub fn generated_address(&mut self, id: FuncId) -> Value {
        let function = self.module.declare_func_in_func(id, self.builder.func);
        self.ins().func_addr(WORD, function)
    }

    pub fn call_generated(&mut self, id: FuncId, arguments: &[Value]) -> Value {
        let callee = self.module.declare_func_in_func(id, self.builder.func);
        let call = self.ins().call(callee, arguments);
        self.inst_results(call)[0]
    }

    /// The value of a primitive, and its slopes in the arguments whose bit is set in `wanted`.
    pub fn primitive(&mut self, primitive: &Primitive, operands: &[Value], wanted: u8) -> (Value, [Option<Value>; 3]) {
        let [a, b, c] = std::array::from_fn(|i| operands[i.min(operands.len() - 1)]);
        if wanted == 0 {
            return (self.call_for(F64, primitive.value as _, &[a, b, c]), [None; 3]);
        }
        let (mask, slopes) = (self.int(wanted.into()), self.spill(&[], 3));
        let value = self.call_for(F64, primitive.value_and_slopes as _, &[a, b, c, mask, slopes]);
        (value, [0, 1, 2].map(|i| (wanted >> i & 1 == 1).then(|| self.load(F64, slopes, 8 * i))))
    }

    /// An operation from reals, or pairs of them, to the same.
    pub fn arithmetic(&mut self, op: Op, operands: &[Value]) -> Value {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        match op {
            Op::Copy | Op::Detach | Op::ToReal => a,
            Op::Add => self.ins().fadd(a, b),
            Op::Subtract => self.ins().fsub(a, b),
            Op::Multiply => self.ins().fmul(a, b),
            Op::Divide => self.ins().fdiv(a, b),
            Op::Negate => self.ins().fneg(a),
            Op::Abs => self.ins().fabs(a),
            Op::Sqrt => self.ins().sqrt(a),
            Op::Floor => self.ins().floor(a),
            Op::Truncate => {
                let (whole, zero) = (self.ins().trunc(a), self.real(self.type_of(a), 0.0));
                self.ins().fadd(whole, zero)
            }
            // Cranelift's own minimum and maximum pass NaN on.
            Op::Minimum | Op::Maximum => {
                let order = if op == Op::Minimum { FloatCC::LessThan } else { FloatCC::GreaterThan };
                let (beats, is_nan) = (self.ins().fcmp(order, b, a), self.ins().fcmp(FloatCC::Unordered, a, a));
                let takes_second = self.ins().bor(beats, is_nan);
                self.select(takes_second, b, a)
            }
            _ => unreachable!("{op} is not arithmetic on reals"),
        }
    }

    pub fn multiply_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        if self.has_fma {
            return self.ins().fma(a, b, c);
        }
        let product = self.ins().fmul(a, b);
        self.ins().fadd(product, c)
    }

    /// A comparison of reals gives a flag; one of pairs gives a mask.
    pub fn compare(&mut self, op: Op, operands: &[Value]) -> Value {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        match op {
            Op::Less => self.ins().fcmp(FloatCC::LessThan, a, b),
            Op::LessOrEqual => self.ins().fcmp(FloatCC::LessThanOrEqual, a, b),
            Op::Equal => self.ins().fcmp(FloatCC::Equal, a, b),
            Op::NotEqual => self.ins().fcmp(FloatCC::NotEqual, a, b),
            Op::IsFinite => {
                let (size, infinity) = (self.ins().fabs(a), self.real(self.type_of(a), f64::INFINITY));
                self.ins().fcmp(FloatCC::LessThan, size, infinity)
            }
            _ => unreachable!("{op} is not a comparison of reals"),
        }
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        if self.type_of(then) != F64X2 {
            return self.ins().select(condition, then, otherwise);
        }
        let mask = self.ins().bitcast(F64X2, MemFlagsData::new(), condition);
        self.ins().bitselect(mask, then, otherwise)
    }

    /// Goes on in a new block if `condition` is nonzero (`truth`) or zero, and otherwise leaves for `exit`.
    pub fn continue_if(&mut self, condition: Value, truth: bool, exit: Block, arguments: &[Value]) {
        let next = self.create_block();
        let arguments: Vec<_> = arguments.iter().map(|&value| value.into()).collect();
        match truth {
            true => self.ins().brif(condition, next, &[], exit, &arguments),
            false => self.ins().brif(condition, exit, &arguments, next, &[]),
        };
        self.enter(next);
    }

    /// Moves to a block, all of whose predecessors are known.
    pub fn enter(&mut self, block: Block) {
        self.switch_to_block(block);
        self.seal_block(block);
    }

    /// Starts a loop that runs at least once, and gives its counter.
    pub fn begin_loop(&mut self, start: Value) -> Loop {
        let (body, exit) = (self.create_block(), self.create_block());
        self.begin_loop_in(body, exit, start)
    }

    /// Starts a loop that runs only if `start < end`.
    pub fn begin_loop_if_any(&mut self, start: Value, end: Value) -> Loop {
        let (body, exit) = (self.create_block(), self.create_block());
        let any = self.ins().icmp(IntCC::SignedLessThan, start, end);
        self.continue_if(any, true, exit, &[]);
        self.begin_loop_in(body, exit, start)
    }

    fn begin_loop_in(&mut self, body: Block, exit: Block, start: Value) -> Loop {
        let counter = self.append_block_param(body, WORD);
        self.ins().jump(body, &[start.into()]);
        self.switch_to_block(body);
        Loop { counter, body, exit }
    }

    /// Goes round again while the counter, after its step, has not reached `end`.
    pub fn end_loop(&mut self, Loop { counter, body, exit }: Loop, step: i64, end: Value) {
        let next = self.offset(counter, step);
        let before = if step > 0 { IntCC::SignedLessThan } else { IntCC::SignedGreaterThan };
        let more = self.ins().icmp(before, next, end);
        self.ins().brif(more, body, &[next.into()], exit, &[]);
        self.seal_block(body);
        self.enter(exit);
    }
}

pub struct Loop {
    pub counter: Value,
    body: Block,
    exit: Block,
}
