//! What all of a job's ensembles on the CPU share: prepared weights, and a workspace for each
//! thread.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mutaug_kernels::{Direction, Linear, Preparation};

use super::plan::Plan;
use super::step::Purpose;
use super::tables::Tables;
use super::workspace::Workspace;
use crate::Result;
use crate::engine::weight_cache::WeightCache;

#[derive(Default)]
pub struct Shared {
    prepared: WeightCache<Preparation, Arc<Vec<f32>>>,
    idle: Mutex<Vec<Workspace>>,
}

impl Shared {
    /// Gives the linear steps of a `plan` their weights in the form that they read fastest.
    pub(super) fn prepare_weights(&self, plan: &mut Plan) {
        self.prepared.forget_unused();
        for step in &mut plan.steps {
            let Tables::Linear(linear) = &step.tables else {
                continue;
            };
            let Some(weights) = plan.nodes[plan.nodes[step.node].inputs[1]].constant() else {
                continue;
            };
            step.forward_weights = self.prepared(linear, weights, Direction::Forward);
            if plan.purpose == Purpose::InputGradients {
                step.backward_weights = self.prepared(linear, weights, Direction::Backward);
            }
        }
    }

    fn prepared(
        &self,
        linear: &Linear,
        weights: &Arc<[f32]>,
        direction: Direction,
    ) -> Option<Arc<Vec<f32>>> {
        let preparation = linear.preparation(direction)?;
        let prepare = || Arc::new(preparation.apply(weights));
        Some(self.prepared.get_or(weights, preparation, prepare))
    }

    /// `work` must not wait for other threads, or there could be more workspaces than threads.
    pub(super) fn with_workspace(
        &self,
        plan: &Plan,
        work: impl FnOnce(&mut Workspace),
    ) -> Result<()> {
        let mut idle = self.idle();
        let fitting = idle.iter().position(|workspace| plan.fits(workspace));
        let mut workspace = match fitting {
            Some(at) => idle.swap_remove(at),
            None => idle.pop().unwrap_or_default(),
        };
        drop(idle);
        plan.adapt(&mut workspace, rayon::current_num_threads())?;
        work(&mut workspace);
        self.idle().push(workspace);
        Ok(())
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Workspace>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Shared").finish_non_exhaustive()
    }
}
