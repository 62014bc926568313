//! The cryptography behind `https`.
//!
//! Graviola builds with Rust alone and has post-quantum key exchange, but serves only two
//! architectures. The others get ring, which needs a C compiler.

pub use provider::check_processor;

pub fn install() {
    // It is an error only to do this twice.
    let _ = provider::default_provider().install_default();
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod provider {
    pub use rustls_graviola::default_provider;

    /// Without this, each handshake would panic.
    pub fn check_processor() -> anyhow::Result<()> {
        anyhow::ensure!(
            graviola::util::is_cpu_supported(),
            "https needs a processor with AES instructions, and on x86-64 with AVX2 and ADX"
        );
        Ok(())
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod provider {
    #[allow(deprecated, reason = "it has no post-quantum key exchange")]
    pub fn default_provider() -> rustls::crypto::CryptoProvider {
        rustls::crypto::ring::default_provider()
    }

    pub fn check_processor() -> anyhow::Result<()> {
        Ok(())
    }
}
