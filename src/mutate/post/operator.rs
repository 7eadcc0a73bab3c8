//! What a post-training operator is, whether it is built in or comes from another crate.

use super::draw::Draw;
use super::fault::{Fault, Misfit, Scope, Strength};

/// A kind of fault that can be injected into a trained model.
///
/// mutaug calls [`draw`](Self::draw) several times for each layer and strength, and keeps the
/// distinct faults as mutants. These are scored, searched against, stored and exported like the
/// built-in ones. A fault with a weight or a factor that is not finite ends the run with an error.
///
/// ```
/// use mutaug::extend::{Draw, Fault, Misfit, MutationOperator, Scope};
///
/// struct NegateWeights;
///
/// impl MutationOperator for NegateWeights {
///     fn id(&self) -> &str {
///         "NEG"
///     }
///
///     fn summary(&self) -> &str {
///         "Negate a neuron's weights"
///     }
///
///     fn scope(&self) -> Scope {
///         Scope::Neurons
///     }
///
///     fn draw(&self, draw: &mut Draw) -> Result<Fault, Misfit> {
///         draw.edit_weights(|weights| {
///             for weight in weights {
///                 *weight = -*weight;
///             }
///         })
///     }
/// }
/// ```
pub trait MutationOperator: Send + Sync {
    /// The name in mutant ids, reports and `--operators`, like `GF`.
    ///
    /// It is a letter followed by at most 31 letters, digits or underscores, all ASCII. It must
    /// differ from the names of all other operators and presets by more than its case.
    fn id(&self) -> &str;

    /// The fault in a few words, like "Fuzz weights".
    fn summary(&self) -> &str;

    /// Which layers and neurons a fault is in. The default is [`Scope::Weights`].
    fn scope(&self) -> Scope {
        Scope::Weights
    }

    /// The strengths at which mutants are drawn, of which there must be at least one.
    ///
    /// `subtle` is the flag `--subtle`, which asks for weaker faults besides the usual ones.
    fn strengths(&self, subtle: bool) -> Vec<Strength> {
        let _ = subtle;
        vec![Strength::default()]
    }

    /// Makes one fault in the layer that `draw` describes, or says why it has none for that layer.
    ///
    /// Take all random numbers from `draw`, so that the same seed gives the same mutants.
    fn draw(&self, draw: &mut Draw) -> Result<Fault, Misfit>;
}
