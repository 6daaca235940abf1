apilb_test(dataplane apilb_fake)
