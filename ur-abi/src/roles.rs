//! What functions mean for the objects behind handles. The layer and the reader must agree on it.

use crate::{Function, Member, Type};

/// Kinds of handle whose objects are few and live long. The layer numbers them and notes them outside the stream of
/// calls, so that rings, pauses and filters keep their names.
pub const LONG_LIVED: &[&str] = &[
    "adapter",
    "platform",
    "device",
    "context",
    "queue",
    "program",
    "kernel",
    "command_buffer",
    "graph",
    "executable_graph",
];

impl Type {
    /// The kind of this handle, or of the handles that it points to.
    pub fn handle(&self) -> Option<&crate::Ref> {
        match self {
            Type::Handle(kind) => Some(kind),
            Type::Pointer(of) | Type::List { of, .. } => of.handle(),
            _ => None,
        }
    }
}

impl Function {
    /// The outputs through which it returns handles.
    pub fn returned_handles(&self) -> impl Iterator<Item = (&Member, &crate::Ref)> {
        self.params.iter().filter(|param| param.out).filter_map(|param| Some((param, param.ty.handle()?)))
    }

    /// Whether the handles that it returns are new objects, and not ones that it looked up.
    pub fn creates(&self) -> bool {
        let looks_up = self.name.contains("Get") || self.name.starts_with("urPlatform");
        self.returned_handles().next().is_some() && !looks_up && self.name != "urDeviceCreateWithNativeHandle"
    }

    /// Whether it only asks, and changes nothing.
    pub fn is_query(&self) -> bool {
        ["Get", "Query", "Suggest", "SelectBinary", "Capturing", "IsEmpty", "CaptureEnabled"]
            .iter()
            .any(|part| self.name.contains(part))
    }

    /// Whether it compiles or links a program.
    pub fn builds(&self) -> bool {
        matches!(self.name.trim_end_matches("Exp"), "urProgramBuild" | "urProgramCompile" | "urProgramLink")
    }

    /// The first input that is a handle or a list of them. It decides which back end serves the call.
    pub fn subject(&self) -> Option<&Member> {
        let inputs = || self.params.iter().filter(|param| !param.out);
        inputs()
            .find(|param| matches!(param.ty, Type::Handle(_)))
            .or(inputs().find(|param| param.ty.handle().is_some()))
    }

    /// The first parameter that is a handle of this kind.
    pub fn handle(&self, kind: &str) -> Option<&Member> {
        self.params.iter().find(|param| matches!(&param.ty, Type::Handle(it) if it.name == kind))
    }

    pub fn param(&self, name: &str) -> Option<&Member> {
        self.params.iter().find(|param| param.name == name)
    }
}
