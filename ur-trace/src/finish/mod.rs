//! What the command does to a recording once its processes have ended. The recording is whole at every step.

mod launched;
mod modules;
mod seal;

pub use modules::pack_modules;
pub use seal::seal;
