apilb_test(simulation apilb_fake apilb_control gflags)
