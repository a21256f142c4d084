from perturblab.vision.attacks.batched import BatchedAttack


class BatchedCarliniL2(BatchedAttack): ...


class BatchedCarliniLinf(BatchedAttack): ...
