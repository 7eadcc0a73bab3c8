// A launch has rows of workgroups, since one row holds too few.

struct Thread {
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) local: u32,
}

fn workgroup_of(thread: Thread) -> u32 {
    return thread.group.y * thread.groups.x + thread.group.x;
}

fn index_of(thread: Thread) -> u32 {
    return workgroup_of(thread) * THREADS + thread.local;
}
