pub struct NativePlan; pub struct PlanInstance;
