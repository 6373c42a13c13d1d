//! Short answers about a function, from its parameters and its effects.

use crate::{Action, Function, Member, Space, Type, Work};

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

/// See [`Function::question`].
#[derive(Debug, Clone, Copy)]
pub struct Question<'a> {
    pub query: &'a Member,
    pub answer: &'a Member,
    pub capacity: Option<&'a Member>,
    /// It gets the size of the answer.
    pub written: Option<&'a Member>,
}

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
        self.effects.creates.is_some() || self.effects.signals.is_some()
    }

    /// Whether it only asks, and changes nothing.
    pub fn is_query(&self) -> bool {
        self.effects.query
    }

    /// Whether it compiles or links a program.
    pub fn builds(&self) -> bool {
        self.effects.action == Some(Action::Build)
    }

    /// What it enqueues, or appends to a command buffer.
    pub fn work(&self) -> Option<Work> {
        self.effects.submits
    }

    /// Whether it submits work that a device must report.
    pub fn launches(&self) -> bool {
        self.work().is_some_and(|work| work != Work::Other) && self.effects.graph.is_none()
    }

    /// Whether its work is to call a function of the program's. That is the one address that it takes and does not use
    /// as memory.
    pub fn calls_back(&self) -> bool {
        let effects = &self.effects;
        self.work() == Some(Work::Other)
            && effects.queue.is_some()
            && effects.frees.is_none()
            && effects.regions().iter().all(Option::is_none)
            && self.params.iter().any(|param| matches!(param.ty, Type::Address))
    }

    /// The head words whose product is the number of bytes that it copies, fills or allocates. There are none where
    /// its inputs do not say.
    pub fn size_words(&self) -> Vec<usize> {
        let Some(size) = self.effects.size.as_ref().map(|size| &self.params[size.index]) else { return Vec::new() };
        match size.ty {
            _ if size.out => Vec::new(),
            Type::Struct(_) => (size.offset..size.offset + 3).collect(),
            _ => [size.offset].into_iter().chain(self.effects.rows.as_ref().map(|rows| rows.offset)).collect(),
        }
    }

    /// The kind of memory that it allocates. Borrowed addresses are none.
    pub fn allocates(&self) -> Option<Space> {
        self.effects.allocates.as_ref().and(self.effects.space).filter(|&space| space != Space::Borrowed)
    }

    /// Whether it frees USM.
    pub fn frees(&self) -> bool {
        self.effects.frees.is_some() && self.effects.space.is_none()
    }

    /// The same for every release and variant of a function.
    pub fn portable_name(&self) -> &str {
        self.effects.like.as_ref().unwrap_or(&self.name)
    }

    /// The kind of handle in the parameter that an effect names.
    pub fn kind_of(&self, param: Option<&crate::Ref>) -> Option<&str> {
        Some(&self.params[param?.index].ty.handle()?.name)
    }

    /// For a `GetInfo` function, the parameters that say what is asked and where the answer goes.
    pub fn question(&self) -> Option<Question<'_>> {
        self.params.iter().find_map(|answer| match &answer.ty {
            Type::Info { query, size } if answer.out => {
                let sibling =
                    |reference: &Option<crate::Ref>| reference.as_ref().map(|reference| &self.params[reference.index]);
                let (capacity, written) = (sibling(&size.member), sibling(&size.written));
                Some(Question { query: &self.params[query.index], answer, capacity, written })
            }
            _ => None,
        })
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
        self.params.iter().find(|param| matches!(&param.ty, Type::Handle(own) if own.name == kind))
    }

    pub fn param(&self, name: &str) -> Option<&Member> {
        self.params.iter().find(|param| param.name == name)
    }
}

#[test]
fn only_a_host_task_calls_back() {
    for schema in crate::RELEASES.iter().map(crate::Release::schema) {
        for function in &schema.functions {
            assert_eq!(function.calls_back(), function.name == "urEnqueueHostTaskExp", "{}", function.name);
        }
    }
}
