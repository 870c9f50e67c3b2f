ptflow_tests(USES worker)
ptflow_repeat_on_cuda(mae step swin xc)
