//! Everything that the program, a loader or XPTI can call.
//!
//! A program that links the shared loader calls our [`exports`], which [`symbols`] binds. A loader that is built into
//! `libsycl` exports none, so there the layer is [`posing`] as the only adapter, which it arranges through the
//! [`environment`]. That needs a shared loader to forward to. Without one, or under a sanitizer, the layer listens to
//! upstream's [`stream`]. Those are for the builds that Intel has published, and [`any_build`] takes the others.

mod annotations;
mod any_build;
mod api;
mod environment;
mod exports;
mod own_path;
mod posing;
mod registration;
mod sanitizers;
mod stream;
mod subscriber;
mod substitutes;
mod symbols;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    crate::sys::shield::guarded(|| {
        environment::prepare();
        // Read now, because libraries such as PTI overwrite `UR_ENABLE_LAYERS`.
        crate::session::lifecycle::config().and_then(|_| any_build::meet_program());
    });
}
