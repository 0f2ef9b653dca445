tael_add_folders()
