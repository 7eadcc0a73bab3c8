//! Independent random generators, each named for its purpose.

use rand::SeedableRng;
use sha2::{Digest, Sha256};

pub type Random = rand_pcg::Pcg64Mcg;

/// The generator for `purpose` under the run's `seed`. It does not depend on what else was drawn,
/// so results do not depend on the order of work or the number of threads.
pub fn generator(seed: u64, purpose: &str) -> Random {
    let digest = Sha256::new()
        .chain_update(seed.to_le_bytes())
        .chain_update(purpose)
        .finalize();
    Random::from_seed(std::array::from_fn(|at| digest[at]))
}
