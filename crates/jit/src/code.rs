//! Owns Cranelift and the memory that it fills.

use std::mem::ManuallyDrop;

use cranelift_codegen::Context;
use cranelift_codegen::ir::{AbiParam, Type};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, default_libcall_names};

use crate::emit::Emitter;

pub struct Code {
    module: ManuallyDrop<JITModule>,
    /// The assembly of every function, if it was asked for.
    pub listing: Option<String>,
}

// SAFETY: through a shared reference the module is only asked for the address of finished code, which reads none of its
// interior state.
unsafe impl Sync for Code {}

impl Code {
    pub fn new(with_listing: bool) -> Self {
        let mut flags = settings::builder();
        // The emitters hoist and share values themselves, so Cranelift's optimiser would only cost time.
        let verify = if cfg!(debug_assertions) { "true" } else { "false" };
        for (name, value) in [("opt_level", "none"), ("enable_verifier", verify), ("unwind_info", "false")] {
            flags.set(name, value).expect("Cranelift has this setting");
        }
        flags
            .enable("enable_probestack")
            .and(flags.set("probestack_strategy", "inline"))
            .expect("Cranelift probes stacks");
        let host = cranelift_native::builder().expect("Cranelift supports this processor");
        let isa = host.finish(settings::Flags::new(flags)).expect("the settings suit this processor");
        let module = JITModule::new(JITBuilder::with_isa(isa, default_libcall_names()));
        Self { module: ManuallyDrop::new(module), listing: with_listing.then(String::new) }
    }

    pub fn declare(&mut self, parameters: &[Type], result: Type) -> FuncId {
        let mut signature = self.module.make_signature();
        signature.params.extend(parameters.iter().map(|&ty| AbiParam::new(ty)));
        signature.returns.push(AbiParam::new(result));
        self.module.declare_anonymous_function(&signature).expect("an anonymous function clashes with nothing")
    }

    /// `body` starts in the entry block, and ends every block that it makes.
    pub fn define(&mut self, id: FuncId, body: impl FnOnce(&mut Emitter)) {
        let (mut context, mut scratch) = (Context::new(), FunctionBuilderContext::new());
        context.func.signature = self.module.declarations().get_function_decl(id).signature.clone();
        let mut emitter = Emitter::new(FunctionBuilder::new(&mut context.func, &mut scratch), &mut self.module);
        body(&mut emitter);
        emitter.finish();
        context.set_disasm(self.listing.is_some());
        if let Err(error) = self.module.define_function(id, &mut context) {
            panic!("Cranelift refused generated code: {error:?}");
        }
        if let Some(listing) = &mut self.listing {
            listing.extend(context.compiled_code().and_then(|code| code.vcode.as_deref()));
        }
    }

    /// The address of `entry`, valid while this lives.
    pub fn finish(&mut self, entry: FuncId) -> *const u8 {
        self.module.finalize_definitions().expect("the system gives executable memory");
        self.module.get_finalized_function(entry)
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: whatever can run the code owns this `Code`, and the module is not used again.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() }
    }
}
