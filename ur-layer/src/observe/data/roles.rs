//! Why a capture wants to see the calls to a function.

use super::allocations::Allocator;
use super::requests::Reader;
use crate::observe::inquiry::Inquiry;
use ur_abi::{Action, Function, Schema, Space, Work};

#[derive(Clone)]
pub enum Role {
    Allocates(Allocator),
    /// With the word that has the address.
    Frees(usize),
    Asks(Inquiry),
    Partitions,
    /// It changes the references to the buffer in this word.
    Counts(usize, i32),
    /// It makes a buffer or an image whose contents cannot be captured.
    MakesOtherMemory,
    MakesContext,
    MakesQueue,
    MakesGraph,
    MakesKernel,
    ChangesProgram,
    SpecializesKernel,
    SetsArgument(Reader),
    Appends(Reader),
    UpdatesGraph,
    Launches(Reader),
    Transfers(Reader),
}

impl Role {
    pub fn of(schema: &Schema, function: &'static Function) -> Option<Self> {
        let effects = &function.effects;
        let buffer = |param: &Option<ur_abi::Ref>| {
            param.as_ref().filter(|param| function.kind_of(Some(param)) == Some("mem")).map(|param| param.offset)
        };
        let is_address_freed = matches!(effects.space, None | Some(Space::Borrowed));
        let by_parameter = [
            Allocator::of(schema, function).map(Self::Allocates),
            effects.frees.as_ref().filter(|_| is_address_freed).map(|param| Self::Frees(param.offset)),
            Inquiry::of(schema, function).map(Self::Asks),
            buffer(&effects.retains).map(|word| Self::Counts(word, 1)),
            buffer(&effects.releases).map(|word| Self::Counts(word, -1)),
        ];
        let reader = || Reader::of(function);
        let by_effect = match (effects.action, function.kind_of(effects.creates.as_ref()), function.work()) {
            (_, _, Some(_)) if effects.graph.is_some() => Some(Self::Appends(reader())),
            (_, _, Some(Work::Kernel | Work::Graph)) => Some(Self::Launches(reader())),
            (_, _, Some(Work::Copy | Work::Fill)) => Some(Self::Transfers(reader())),
            (Some(Action::Partition), ..) => Some(Self::Partitions),
            (Some(Action::SetArgument), ..) => Some(Self::SetsArgument(reader())),
            (Some(Action::Update), ..) => Some(Self::UpdatesGraph),
            (Some(Action::Specialize), ..) if function.handle("kernel").is_some() => Some(Self::SpecializesKernel),
            (Some(Action::Specialize | Action::Build), ..) | (_, Some("program"), _) => Some(Self::ChangesProgram),
            (_, Some("mem"), _) => Some(Self::MakesOtherMemory),
            (_, Some("context"), _) => Some(Self::MakesContext),
            (_, Some("queue"), _) => Some(Self::MakesQueue),
            (_, Some("command_buffer" | "executable_graph"), _) => Some(Self::MakesGraph),
            (_, Some("kernel"), _) => Some(Self::MakesKernel),
            _ => None,
        };
        by_parameter.into_iter().flatten().next().or(by_effect).filter(|_| effects.classified)
    }
}
