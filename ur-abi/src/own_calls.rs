//! The few functions that the layer calls itself.

use crate::Schema;

/// Functions whose signatures are the same in every release.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OwnCall {
    AdapterGetInfo,
    PlatformGetInfo,
    DeviceGetInfo,
    DeviceGetGlobalTimestamps,
    KernelGetInfo,
    USMGetMemAllocInfo,
    EnqueueEventsWait,
    EventGetInfo,
    EventGetProfilingInfo,
    EventRetain,
    EventRelease,
    AdapterGetLastError,
    ProgramGetBuildInfo,
    QueueGetInfo,
    QueueFinish,
    EventWait,
}

/// Where releases before 2026.0, which ship no `ur_ddi.h`, keep them: the table and the position in it.
const OLD_PLACES: [(OwnCall, &str, usize); 16] = [
    (OwnCall::AdapterGetInfo, "Adapter", 4),
    (OwnCall::PlatformGetInfo, "Platform", 1),
    (OwnCall::DeviceGetInfo, "Device", 1),
    (OwnCall::DeviceGetGlobalTimestamps, "Device", 8),
    (OwnCall::KernelGetInfo, "Kernel", 1),
    (OwnCall::USMGetMemAllocInfo, "USM", 4),
    (OwnCall::EnqueueEventsWait, "Enqueue", 1),
    (OwnCall::EventGetInfo, "Event", 0),
    (OwnCall::EventGetProfilingInfo, "Event", 1),
    (OwnCall::EventRetain, "Event", 3),
    (OwnCall::EventRelease, "Event", 4),
    (OwnCall::AdapterGetLastError, "Adapter", 3),
    (OwnCall::ProgramGetBuildInfo, "Program", 10),
    (OwnCall::QueueGetInfo, "Queue", 0),
    (OwnCall::QueueFinish, "Queue", 6),
    (OwnCall::EventWait, "Event", 2),
];

impl OwnCall {
    pub const COUNT: usize = OLD_PLACES.len();

    pub fn all() -> impl Iterator<Item = Self> {
        OLD_PLACES.iter().map(|place| place.0)
    }

    pub fn name(self) -> String {
        format!("ur{self:?}")
    }

    /// The getter of its table, and its position there.
    pub fn place(self, schema: &Schema) -> Option<(String, usize)> {
        if schema.tables.is_empty() && !schema.package.is_empty() {
            let (_, table, position) = OLD_PLACES[self as usize];
            let table = if table == "Adapter" && schema.release.as_str() < "2025.3" { "Global" } else { table };
            return Some((format!("urGet{table}ProcAddrTable"), position));
        }
        let name = self.name();
        schema.tables.iter().find_map(|table| {
            Some((table.getter.clone(), table.functions.iter().position(|function| *function == name)?))
        })
    }
}

#[test]
fn signatures_hold_in_every_release_and_old_places_in_2026_0() {
    let schemas: Vec<_> = crate::RELEASES.iter().map(crate::Release::schema).collect();
    let named = |release| schemas.iter().find(|schema| schema.release == release).unwrap();
    for (function, ..) in OLD_PLACES {
        let arity = |schema: &Schema| schema.function(&function.name()).unwrap().params.len();
        assert!(schemas.iter().all(|schema| arity(schema) == arity(&schemas[0])), "{function:?}");
        assert_eq!(function.place(named("2025.3")), function.place(named("2026.0")));
    }
}
