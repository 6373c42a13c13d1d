//! The layer calls a few functions itself, or changes their arguments, and was written for their signatures.

use crate::{Member, OwnCall, RELEASES, Schema, Type};

/// Those that `--data` calls.
const FOR_CAPTURES: [&str; 10] = [
    "urQueueCreate",
    "urQueueRelease",
    "urEventWait",
    "urEnqueueUSMMemcpy",
    "urEnqueueUSMFill",
    "urEnqueueMemBufferRead",
    "urEnqueueMemBufferFill",
    "urEnqueueDeviceGlobalVariableRead",
    "urProgramGetGlobalVariablePointer",
    "urProgramGetInfo",
];

/// What matters of a type to whoever passes it.
fn shape(schema: &Schema, ty: &Type) -> String {
    match ty {
        Type::Struct(item) => shapes(schema, &schema.structs[item.index].fields),
        Type::Pointer(of) | Type::List { of, .. } => format!("{}*", shape(schema, of)),
        Type::Handle(name) | Type::Enum(name) | Type::Flags(name) => name.name.clone(),
        other => format!("{:?}", std::mem::discriminant(other)),
    }
}

fn shapes(schema: &Schema, members: &[Member]) -> String {
    format!("({})", members.iter().map(|member| shape(schema, &member.ty)).collect::<Vec<_>>().join(", "))
}

/// Takes their effects from those that are not as in any release, so that the layer only records them. Returns their
/// names. One that only a capture calls keeps its effects, and is marked.
pub fn disown_changed(schema: &mut Schema) -> Vec<String> {
    let known = RELEASES.last().expect("there are releases").schema();
    let of = |schema: &Schema, name: &str| Some(shapes(schema, &schema.function(name)?.params));
    let has_changed = |name: &str| of(schema, name).is_some_and(|own| Some(own) != of(&known, name));
    let names =
        OwnCall::all().map(OwnCall::name).chain(["urEnqueueTimestampRecordingExp", "urQueueCreate"].map(Into::into));
    let changed: Vec<_> = names.filter(|name| has_changed(name)).collect();
    let obstacles: Vec<_> = FOR_CAPTURES.into_iter().filter(|name| has_changed(name)).collect();
    for function in &mut schema.functions {
        if changed.contains(&function.name) {
            function.effects = Default::default();
        }
        function.effects.prevents_capture = obstacles.contains(&function.name.as_str());
    }
    changed
}
